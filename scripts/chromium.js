import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { chromium } from 'playwright-core'

/** Starts the machine's own Chromium, headless. Nothing is downloaded. */
export function launchChromium() {
  const onPath = (process.env.PATH ?? '')
    .split(delimiter)
    .flatMap((folder) => ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)))
  const executablePath = process.env.CHROMIUM ?? onPath.find((path) => existsSync(path))
  if (!executablePath) throw new Error('There is no Chromium on the PATH. Install it, or set CHROMIUM to its path.')
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] })
}
