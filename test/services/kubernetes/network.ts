/** A switch, with a network namespace for each pod. All of it lies inside the namespace that these tests run in. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { networkInterfaces } from 'node:os'
import { execute } from '../../../scripts/services/harness/install.js'

/** Where the servers listen. */
export const HUB = '10.244.0.1'
const NOBODY = '02:00:00:00:00:01'

const ip = (commands, pid = process.pid) =>
  execute('nsenter', [`--net=/proc/${pid}/ns/net`, 'ip', '-batch', '-'], { input: commands.join('\n') })

export function createSwitch() {
  if (Object.keys(networkInterfaces()).length > 0) {
    throw new Error('These tests set up a network, so they need an empty namespace. Use "npm run test:kubernetes".')
  }
  ip([
    'link set lo up',
    'link add name hub address 02:00:00:00:00:02 type bridge',
    `addr add ${HUB}/24 dev hub`,
    'link set hub up',
  ])
  let hosts = 1

  return async function addHost() {
    const number = ++hosts
    const address = HUB.replace(/1$/, String(number))
    // It holds the namespace open until its input ends, which it does with this process at the latest.
    const holder = spawn('unshare', ['--net', 'sh', '-c', 'echo; exec cat'], { stdio: ['pipe', 'pipe', 'inherit'] })
    await once(holder.stdout, 'data')
    const { pid } = holder
    ip([`link add name pod${number} type veth peer name eth0 netns ${pid}`, `link set pod${number} master hub up`])
    ip(['link set lo up', `addr add ${address}/24 dev eth0`, 'link set eth0 up'], pid)
    return {
      address,
      namespace: `/proc/${pid}/ns/net`,
      /** What it sends there vanishes, with no error at either end. */
      cutFrom: (other) => ip([`neigh replace ${other} lladdr ${NOBODY} nud permanent dev eth0`], pid),
      healTo: (other) => ip([`neigh del ${other} dev eth0`], pid),
      remove: () => holder.stdin.end(),
    }
  }
}
