package peer;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.Encoder;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.SimpleStreamFormat;
import org.apache.flink.core.fs.FSDataInputStream;
import org.apache.flink.core.fs.Path;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonFactory;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonGenerator;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonToken;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.dataformat.csv.CsvFactory;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;
import org.apache.flink.streaming.api.functions.sink.filesystem.rollingpolicies.OnCheckpointRollingPolicy;
import peer.AuctionModel.Bid;

/** The jsonl and csv workloads. They use the streaming parsers under Flink's own formats, with no data binding. */
final class BidFiles {
    private static final int LEAST_PRICE = 1_000;

    private BidFiles() {}

    static void define(StreamExecutionEnvironment env, boolean csv, TypeInformation<Bid> type) {
        FileSource<Bid> source = FileSource
                .forRecordStreamFormat(new Bids(csv, type), new Path(System.getenv("BENCH_FILES_INPUT")))
                .build();
        FileSink<Bid> sink = FileSink
                .forRowFormat(new Path(System.getenv("BENCH_FILES_OUTPUT")), csv ? new CsvLines() : new JsonLines())
                .withBucketAssigner(new BasePathBucketAssigner<>())
                .withRollingPolicy(OnCheckpointRollingPolicy.build())
                .build();
        env.fromSource(source, WatermarkStrategy.noWatermarks(), "bids", type)
                .uid("source")
                .filter(bid -> bid.price >= LEAST_PRICE)
                .map(Nexmark::inEuros, type)
                .sinkTo(sink)
                .uid("sink");
    }

    private static final class Bids extends SimpleStreamFormat<Bid> {
        private final boolean csv;
        private final TypeInformation<Bid> type;

        Bids(boolean csv, TypeInformation<Bid> type) {
            this.csv = csv;
            this.type = type;
        }

        @Override
        public Reader<Bid> createReader(Configuration config, FSDataInputStream stream) throws IOException {
            JsonParser parser = (csv ? new CsvFactory() : new JsonFactory()).createParser(stream);
            IndexSource.firstRecordNanos.compareAndSet(0, System.nanoTime());
            if (csv && parser.nextToken() != null) {
                parser.skipChildren();
            }
            return new Reader<>() {
                @Override
                public Bid read() throws IOException {
                    if (parser.nextToken() == null) {
                        return null;
                    }
                    return csv ? readCsv(parser) : readJson(parser);
                }

                @Override
                public void close() throws IOException {
                    parser.close();
                }
            };
        }

        @Override
        public TypeInformation<Bid> getProducedType() {
            return type;
        }
    }

    private static Bid readJson(JsonParser parser) throws IOException {
        Bid bid = new Bid();
        for (String name; (name = parser.nextFieldName()) != null; ) {
            switch (name) {
                case "auction" -> bid.auction = parser.nextIntValue(0);
                case "bidder" -> bid.bidder = parser.nextIntValue(0);
                case "price" -> bid.price = parser.nextIntValue(0);
                case "channel" -> bid.channel = parser.nextTextValue();
                case "url" -> bid.url = parser.nextTextValue();
                case "dateTime" -> bid.dateTime = parser.nextLongValue(0);
                case "extra" -> bid.extra = parser.nextTextValue();
                default -> throw new IOException("unknown field: " + name);
            }
        }
        return bid;
    }

    private static Bid readCsv(JsonParser parser) throws IOException {
        Bid bid = new Bid().set(
                Integer.parseInt(parser.nextTextValue()),
                Integer.parseInt(parser.nextTextValue()),
                Integer.parseInt(parser.nextTextValue()),
                parser.nextTextValue(),
                parser.nextTextValue(),
                Long.parseLong(parser.nextTextValue()),
                parser.nextTextValue());
        if (parser.nextToken() != JsonToken.END_ARRAY) {
            throw new IOException("too many fields");
        }
        return bid;
    }

    private static final class JsonLines implements Encoder<Bid> {
        private transient ByteArrayOutputStream line;
        private transient JsonGenerator json;

        @Override
        public void encode(Bid bid, OutputStream out) throws IOException {
            if (json == null) {
                line = new ByteArrayOutputStream();
                json = new JsonFactory().setRootValueSeparator(null).createGenerator(line);
            }
            json.writeStartObject();
            json.writeNumberField("auction", bid.auction);
            json.writeNumberField("bidder", bid.bidder);
            json.writeNumberField("euros", bid.price);
            json.writeStringField("url", bid.url);
            json.writeNumberField("dateTime", bid.dateTime);
            json.writeEndObject();
            json.writeRaw('\n');
            json.flush();
            line.writeTo(out);
            line.reset();
        }
    }

    /** Writes no header, and never looks whether a field needs quotes. */
    private static final class CsvLines implements Encoder<Bid> {
        @Override
        public void encode(Bid bid, OutputStream out) throws IOException {
            String line = bid.auction + "," + bid.bidder + "," + bid.price + "," + bid.url + "," + bid.dateTime + "\n";
            out.write(line.getBytes(StandardCharsets.UTF_8));
        }
    }
}
