import type { SettingView } from '../src/server/monitoring/settings-view.js'
import { Card, Section, Table } from './parts.js'
import { useReply } from './use-job.js'

export function Settings() {
  return (
    <Section id="settings" title="Settings" note="Those in force, with the defaults filled in.">
      <Card>
        <Table
          label="Settings in force"
          rows={useReply<SettingView[]>('weirflow/settings')?.reply ?? []}
          columns={[
            { title: 'Option', kind: 'code', cell: ({ option }) => option },
            { title: 'Value', kind: 'name', cell: ({ value }) => value },
            { title: 'Flink key', kind: 'code', cell: ({ flinkKey }) => <span class="muted">{flinkKey}</span> },
          ]}
        />
      </Card>
    </Section>
  )
}
