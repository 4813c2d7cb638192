package peer;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Utils;

/** Fills the input topic and judges an output topic with Kafka's own client, which favours neither engine. */
public final class Topics {
    private static final int PARTITIONS = 4;
    private static final List<String> FIELDS =
            List.of("userId", "count", "total", "lastTs", "check", "oldTotal", "oldLastTs");

    /** BROKERS TOPIC, then one of: create; load EVENTS KEYS SEED; digest, which also deletes the topic. */
    public static void main(String[] args) throws Exception {
        String brokers = args[0];
        String topic = args[1];
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", brokers))) {
            if (args[2].equals("digest")) {
                digest(brokers, topic);
                admin.deleteTopics(List.of(topic)).all().get();
                return;
            }
            admin.createTopics(List.of(new NewTopic(topic, PARTITIONS, (short) 1))).all().get();
        }
        if (args[2].equals("load")) {
            load(brokers, topic, new Spec(Integer.parseInt(args[3]), Integer.parseInt(args[4]), Integer.parseInt(args[5])));
        }
    }

    private static void load(String brokers, String topic, Spec spec) {
        Map<String, Object> config = Map.of("bootstrap.servers", brokers, "batch.size", 262_144, "linger.ms", 100);
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            for (int i = 0; i < spec.events(); i++) {
                String json =
                        "{\"userId\":" + spec.uniformKey(i) + ",\"amount\":" + spec.amount(i) + ",\"ts\":" + spec.ts(i) + "}";
                producer.send(new ProducerRecord<>(topic, i % PARTITIONS, null, json));
            }
        }
    }

    private static void digest(String brokers, String topic) throws Exception {
        Map<String, Object> config = Map.of(
                "bootstrap.servers", brokers, "isolation.level", "read_committed", "max.poll.records", 10_000);
        JsonFactory factory = new JsonFactory();
        int digest = 0;
        long rows = 0;
        try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            var partitions = IntStream.range(0, PARTITIONS).mapToObj(n -> new TopicPartition(topic, n)).toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    long[] row = new long[FIELDS.size()];
                    try (JsonParser parser = factory.createParser(record.value())) {
                        parser.nextToken();
                        for (String name; (name = parser.nextFieldName()) != null; ) {
                            row[FIELDS.indexOf(name)] = parser.nextLongValue(-1);
                        }
                    }
                    if (!new String(record.key(), StandardCharsets.UTF_8).equals(Long.toString(row[0]))
                            || Utils.toPositive(Utils.murmur2(record.key())) % PARTITIONS != record.partition()) {
                        throw new IllegalStateException("wrong key or partition: " + record);
                    }
                    digest += Spec.hash(row[0], row[1], row[2], row[3], row[4]);
                    digest -= row[1] == 1 ? 0 : Spec.hash(row[0], row[1] - 1, row[5], row[6], row[4]);
                    rows++;
                }
            }
        }
        System.out.printf("{\"digest\":\"%08x\",\"rows\":%d}%n", digest, rows);
    }
}
