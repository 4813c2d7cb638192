import { lateSinkId } from '../checkpoint/renames.js'
import { lateRecordSink } from '../connectors/late-records.js'
import { UNCLAIMED_LATE } from '../operators/operator.js'
import { type Flow, flowFrom } from './graph.js'
import type { KeyedNode } from './plan.js'

/** Adds the sink for the node's late records, should the job not take them. */
export function keepLateRecords(flow: Flow, node: KeyedNode): void {
  const { id } = node.description
  flow.graph.add({
    type: 'sink',
    name: `keeping the late records of ${node.name}`,
    description: { id: lateSinkId(id), kind: 'sink', identity: '', states: [] },
    inputs: flowFrom(flow, node, UNCLAIMED_LATE).inputs,
    timed: true,
    sink: lateRecordSink(id),
    keepsLateOf: id,
  })
}
