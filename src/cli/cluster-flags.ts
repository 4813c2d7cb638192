import type { Command } from 'commander'
import type { ClusterChoice } from '../kubernetes/api.js'

export interface ClusterFlags extends ClusterChoice {
  readonly kubernetes?: boolean
}

export function withClusterChoice(command: Command): Command {
  return command
    .option('--namespace <name>', "the Kubernetes namespace (default: the context's)")
    .option('--context <name>', "the kubeconfig's context (default: its current one)")
}

export const isForCluster = ({ kubernetes, namespace, context }: ClusterFlags): boolean =>
  kubernetes === true || namespace !== undefined || context !== undefined
