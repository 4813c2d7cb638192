// One Kafka broker that is its own controller. With `secure` it also listens with TLS and SASL.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { execute, fromMaven } from './harness/install.js'
import { accepts, choosePorts, dataFolder, LOOPBACK, SMALL_JVM, startProcess } from './harness/server.js'

const CLUSTER_ID = 'd2VpcmZsb3ctbG9jYWwtaw'
const USER = { username: 'local-user', password: 'local-secret' }
const STORE_PASSWORD = 'local-store'

export function install() {
  return fromMaven('kafka', ['org.apache.kafka:kafka_2.13:4.4.0', 'org.slf4j:slf4j-simple:1.7.36'])
}

/** Makes a certificate for the loopback address, and gives it as PEM. */
function selfSign(folder) {
  const keytool = (...args) =>
    execute('keytool', [...args, '-alias', 'broker', '-keystore', 'broker.p12', '-storepass', STORE_PASSWORD], {
      cwd: folder,
    })
  keytool('-genkeypair', '-keyalg', 'EC', '-dname', 'CN=broker', '-ext', `san=ip:${LOOPBACK}`)
  return keytool('-exportcert', '-rfc')
}

function securitySettings() {
  const login = (mechanism, module, users = '') => ({
    [`listener.name.sasl_ssl.${mechanism}.sasl.jaas.config`]: `org.apache.kafka.common.security.${module} required ${users};`,
  })
  return {
    'ssl.keystore.location': 'broker.p12',
    'ssl.keystore.type': 'PKCS12',
    'ssl.keystore.password': STORE_PASSWORD,
    'sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-512',
    ...login('plain', 'plain.PlainLoginModule', `user_${USER.username}="${USER.password}"`),
    ...login('scram-sha-512', 'scram.ScramLoginModule'),
  }
}

/** `settings` are added to the broker's, and `jvm` replaces the options of a small JVM. */
export async function start({ fixedPorts, secure = false, settings = {}, jvm = SMALL_JVM } = {}) {
  const java = ['-cp', install(), '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn']
  const ports = await choosePorts({ PLAINTEXT: 9092, CONTROLLER: 9093, ...(secure && { SASL_SSL: 9094 }) }, fixedPorts)
  const folder = dataFolder('kafka')
  const listeners = Object.entries(ports).map(([name, port]) => `${name}://${LOOPBACK}:${port}`)
  const properties = {
    'process.roles': 'broker,controller',
    'node.id': 1,
    'log.dirs': join(folder, 'data').replaceAll('\\', '/'),
    listeners,
    'advertised.listeners': listeners,
    'controller.listener.names': 'CONTROLLER',
    'listener.security.protocol.map': 'PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL',
    'controller.quorum.bootstrap.servers': `${LOOPBACK}:${ports.CONTROLLER}`,
    'offsets.topic.replication.factor': 1,
    'offsets.topic.num.partitions': 1,
    'transaction.state.log.replication.factor': 1,
    'transaction.state.log.min.isr': 1,
    'transaction.state.log.num.partitions': 1,
    'group.initial.rebalance.delay.ms': 0,
    'log.cleaner.dedupe.buffer.size': 8 * 2 ** 20,
    // A broker that was killed may come back once its old session has run out.
    'broker.heartbeat.interval.ms': 500,
    'broker.session.timeout.ms': 4000,
    ...(secure && securitySettings()),
    ...settings,
  }
  const lines = Object.entries(properties).map(([name, value]) => `${name}=${value}\n`)
  writeFileSync(join(folder, 'server.properties'), lines.join(''))
  const ca = secure ? selfSign(folder) : undefined
  const scram = secure ? ['--add-scram', `SCRAM-SHA-512=[name=${USER.username},password=${USER.password}]`] : []
  const format = ['format', '--standalone', '--cluster-id', CLUSTER_ID, '--config', 'server.properties', ...scram]
  execute('java', [...SMALL_JVM, ...java, 'kafka.tools.StorageTool', ...format], { cwd: folder })

  const server = await startProcess({
    name: 'kafka',
    folder,
    command: 'java',
    args: [...jvm, ...java, 'kafka.Kafka', 'server.properties'],
    // The broker opens its port only when it is ready to serve.
    isReady: () => accepts(ports.PLAINTEXT),
  })
  const brokers = `${LOOPBACK}:${ports.PLAINTEXT}`
  return {
    ...server,
    brokers,
    dataFolder: properties['log.dirs'],
    secure: secure && { brokers: `${LOOPBACK}:${ports.SASL_SSL}`, ca, ...USER },
    usage: `brokers: '${brokers}'`,
  }
}
