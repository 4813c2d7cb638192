package peer;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.stream.Stream;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;
import peer.Accounts.ChangeRow;
import peer.Model.Purchase;

/** The kafka workload. Its JSON is read and written by code made for these two records, which no library would beat. */
final class KafkaJob {
    private KafkaJob() {}

    static void define(StreamExecutionEnvironment env, TypeInformation<Purchase> type, Accounts.Track track) {
        String brokers = System.getenv("BENCH_KAFKA_BROKERS");
        String output = System.getenv("BENCH_KAFKA_OUTPUT");
        KafkaSource<Purchase> source = KafkaSource.<Purchase>builder()
                .setBootstrapServers(brokers)
                .setTopics(System.getenv("BENCH_KAFKA_INPUT"))
                .setGroupId(output)
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setBounded(OffsetsInitializer.latest())
                .setDeserializer(new ReadPurchase(type))
                .setProperty("isolation.level", "read_committed")
                .setProperty("max.poll.records", "5000")
                .setProperty("receive.buffer.bytes", "-1")
                .setProperty("register.consumer.metrics", "false")
                .build();
        KafkaSink<ChangeRow> sink = KafkaSink.<ChangeRow>builder()
                .setBootstrapServers(brokers)
                .setRecordSerializer(new WriteChange(output))
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix(output)
                .setProperty("transaction.timeout.ms", "600000")
                .setProperty("batch.size", "524288")
                .setProperty("linger.ms", "100")
                .setProperty("max.request.size", "4194304")
                .setProperty("send.buffer.bytes", "-1")
                .setProperty("register.producer.metrics", "false")
                .build();
        env.fromSource(source, WatermarkStrategy.noWatermarks(), "events", type)
                .uid("source")
                .keyBy(purchase -> purchase.userId, Types.INT)
                .process(track)
                .uid("operator")
                .sinkTo(sink)
                .uid("sink");
    }

    /** Takes the three numbers in their known order, and checks nothing. */
    private static final class ReadPurchase implements KafkaRecordDeserializationSchema<Purchase> {
        private final TypeInformation<Purchase> type;
        private transient Purchase purchase;
        private int at;

        ReadPurchase(TypeInformation<Purchase> type) {
            this.type = type;
        }

        @Override
        public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<Purchase> out) {
            if (purchase == null) {
                purchase = new Purchase();
                IndexSource.firstRecordNanos.compareAndSet(0, System.nanoTime());
            }
            at = 0;
            purchase.userId = (int) numberAfter(record.value(), "{\"userId\":".length());
            purchase.amount = (int) numberAfter(record.value(), ",\"amount\":".length());
            purchase.ts = numberAfter(record.value(), ",\"ts\":".length());
            out.collect(purchase);
        }

        private long numberAfter(byte[] json, int skipped) {
            long number = 0;
            for (at += skipped; json[at] >= '0' && json[at] <= '9'; at++) {
                number = 10 * number + json[at] - '0';
            }
            return number;
        }

        @Override
        public TypeInformation<Purchase> getProducedType() {
            return type;
        }
    }

    private static final class WriteChange implements KafkaRecordSerializationSchema<ChangeRow> {
        private static final byte[][] LEADS = Stream.of(
                        "{\"userId\":", ",\"count\":", ",\"total\":", ",\"lastTs\":", ",\"check\":", ",\"oldTotal\":",
                        ",\"oldLastTs\":")
                .map(lead -> lead.getBytes(StandardCharsets.US_ASCII))
                .toArray(byte[][]::new);

        private final String topic;
        private final byte[] json = new byte[256];
        private int start;

        WriteChange(String topic) {
            this.topic = topic;
        }

        /** From the end backwards, as digits come. */
        @Override
        public ProducerRecord<byte[], byte[]> serialize(ChangeRow row, KafkaSinkContext context, Long timestamp) {
            start = json.length;
            json[--start] = '}';
            prepend(6, row.oldLastTs);
            prepend(5, row.oldTotal);
            prepend(4, row.check);
            prepend(3, row.lastTs);
            prepend(2, row.total);
            prepend(1, row.count);
            int keyEnd = start;
            prepend(0, row.userId);
            byte[] key = Arrays.copyOfRange(json, start + LEADS[0].length, keyEnd);
            return new ProducerRecord<>(topic, key, Arrays.copyOfRange(json, start, json.length));
        }

        private void prepend(int field, long number) {
            do {
                json[--start] = (byte) ('0' + number % 10);
                number /= 10;
            } while (number > 0);
            start -= LEADS[field].length;
            System.arraycopy(LEADS[field], 0, json, start, LEADS[field].length);
        }
    }
}
