// HDFS: a NameNode and a DataNode, with WebHDFS and without Kerberos.
import { mkdirSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { fromMaven } from './harness/install.js'
import { choosePorts, dataFolder, LOOPBACK, SMALL_JVM, startProcess } from './harness/server.js'

const STANDARD_PORTS = { rpc: 9000, http: 9870, data: 9866, dataHttp: 9864, dataRpc: 9867 }

export function install() {
  // In the shaded hadoop-client-minicluster, WebHDFS does not start.
  const artifacts = ['common', 'hdfs', 'hdfs-client'].map((name) => `org.apache.hadoop:hadoop-${name}:3.4.2`)
  return fromMaven('hdfs', artifacts)
}

export async function start({ fixedPorts } = {}) {
  const classPath = install()
  const ports = await choosePorts(STANDARD_PORTS, fixedPorts)
  const folder = dataFolder('hdfs')
  // The jars leave out the web pages, but the servers insist on their folders.
  for (const name of ['hdfs', 'datanode', 'static']) mkdirSync(join(folder, 'pages/webapps', name), { recursive: true })
  const at = (port) => `${LOOPBACK}:${port}`
  const url = `hdfs://${at(ports.rpc)}`
  const settings = {
    'fs.defaultFS': url,
    'hadoop.tmp.dir': folder,
    'dfs.namenode.name.dir': join(folder, 'name'),
    'dfs.datanode.data.dir': join(folder, 'data'),
    'dfs.namenode.http-address': at(ports.http),
    'dfs.datanode.hostname': LOOPBACK,
    'dfs.datanode.address': at(ports.data),
    'dfs.datanode.http.address': at(ports.dataHttp),
    'dfs.datanode.ipc.address': at(ports.dataRpc),
    'dfs.replication': 1,
    'dfs.heartbeat.interval': 1,
    'dfs.namenode.safemode.extension': 0,
    'dfs.namenode.safemode.min.datanodes': 1,
    // Short pages, so that a small folder has several.
    'dfs.ls.limit': 50,
  }
  const server = await startProcess({
    name: 'hdfs',
    folder,
    command: 'java',
    args: [
      ...SMALL_JVM,
      `-Djava.io.tmpdir=${folder}`,
      '--add-opens=java.base/java.lang=ALL-UNNAMED',
      ...['-cp', [classPath, 'pages'].join(delimiter), join(import.meta.dirname, 'Hdfs.java')],
      ...Object.entries(settings).map(([key, value]) => `${key}=${value}`),
    ],
    async isReady() {
      const reply = await fetch(`http://${at(ports.http)}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState`)
      const [state] = (await reply.json()).beans
      return state.FSState === 'Operational' && state.NumLiveDataNodes === 1
    },
  })
  const webUrl = `webhdfs://${at(ports.http)}`
  return { ...server, ports, url, webUrl, usage: `${url}/ or ${webUrl}/` }
}
