/** The pieces that every section is made of. */
import type { ComponentChildren } from 'preact'
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks'
import { percent } from './format.js'

interface Parent {
  children: ComponentChildren
}

const OUT_OF_SIGHT_REDRAW_MS = 5000

/** Out of sight it is redrawn less often, since the browser may share its processors with the job. */
export function Section({ id, title, note, children }: Parent & { id: string; title: string; note?: string }) {
  const element = useRef<HTMLElement>(null)
  const [isInSight, setInSight] = useState(true)
  const [turn, setTurn] = useState(0)
  useEffect(() => {
    const observer = new IntersectionObserver((entries) => setInSight(entries.at(-1)?.isIntersecting ?? true))
    if (element.current) observer.observe(element.current)
    const timer = setInterval(() => setTurn(performance.now()), OUT_OF_SIGHT_REDRAW_MS)
    return () => {
      observer.disconnect()
      clearInterval(timer)
    }
  }, [])
  const drawn = useRef({ turn, note, children })
  if (isInSight || turn !== drawn.current.turn) drawn.current = { turn, note, children }
  return (
    <section id={id} ref={element} aria-labelledby={`${id}-title`}>
      <div class="section-head">
        <h2 id={`${id}-title`}>{title}</h2>
        {note && <p>{drawn.current.note}</p>}
      </div>
      {drawn.current.children}
    </section>
  )
}

export function Card({ title, aside, children }: Parent & { title?: string; aside?: ComponentChildren }) {
  return (
    <div class="card">
      {title && (
        <div class="card-head">
          <h3>{title}</h3>
          {aside}
        </div>
      )}
      {children}
    </div>
  )
}

export const Empty = ({ children }: Parent) => <p class="empty">{children}</p>

export interface Column<Row> {
  readonly title: string
  readonly cell: (row: Row) => ComponentChildren
  /** Numbers are set to the right. */
  readonly kind?: 'text' | 'name' | 'code' | 'mark'
}

interface TableProps<Row> {
  label: string
  columns: readonly Column<Row>[]
  rows: readonly Row[]
  keyOf?: (row: Row) => string | number
  isMarked?: (row: Row) => boolean
}

export function Table<Row>({ label, columns, rows, keyOf, isMarked }: TableProps<Row>) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: what scrolls must be within the keyboard's reach
    <section class="scrolls" aria-label={label} tabIndex={0}>
      <table>
        <thead>
          <tr>
            {columns.map(({ title, kind }) => (
              <th key={title} scope="col" class={kind}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={keyOf?.(row) ?? index} class={isMarked?.(row) ? 'marked' : undefined}>
              {columns.map(({ title, cell, kind }) => (
                <td key={title} class={kind}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  )
}

export interface Share {
  readonly tone: string
  /** From 0 to 1. */
  readonly share: number
}

/** It only repeats figures that stand beside it. */
export function Bar({ shares }: { shares: readonly Share[] }) {
  return (
    <span class="bar" aria-hidden="true">
      {shares.map(({ tone, share }) => (
        <span key={tone} style={{ width: `${100 * share}%`, background: `var(--${tone})` }} />
      ))}
    </span>
  )
}

export function Meter(share: Share) {
  return (
    <span class="meter">
      <Bar shares={[share]} />
      <span>{percent(share.share)}</span>
    </span>
  )
}

export function Swatch({ tone, children }: Parent & { tone: string }) {
  return (
    <span class="swatch">
      <i style={{ background: `var(--${tone})` }} />
      {children}
    </span>
  )
}

/** Follows the width of the element that is given the ref. */
export function useWidth<Element extends HTMLElement>() {
  const ref = useRef<Element>(null)
  const [width, setWidth] = useState(0)
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => setWidth(Math.floor(contentRect.width)))
    if (ref.current) observer.observe(ref.current)
    return () => observer.disconnect()
  }, [])
  return [ref, width] as const
}

/** The text fields of a form that is being submitted, which the browser is kept from sending. */
export function submitted(event: Event): Record<string, string> {
  event.preventDefault()
  return Object.fromEntries(new FormData(event.currentTarget as HTMLFormElement)) as Record<string, string>
}
