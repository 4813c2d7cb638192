package peer;

import java.io.Serializable;
import java.time.Duration;
import java.util.Arrays;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.windowing.ProcessWindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.WindowAssigner;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;
import peer.Model.Account;
import peer.Model.NamedPurchase;
import peer.Model.Order;
import peer.Model.Purchase;
import peer.Model.Sales;
import peer.Model.WideAccount;

/** The pipelines of WORKLOADS.md on the DataStream API. */
public final class Jobs {
    private final StreamExecutionEnvironment env;
    private final Spec spec;
    private final int failAt;
    private final boolean pojo;

    private Jobs(StreamExecutionEnvironment env, Spec spec, int failAt, boolean pojo) {
        this.env = env;
        this.spec = spec;
        this.failAt = failAt;
        this.pojo = pojo;
    }

    static void define(StreamExecutionEnvironment env, Workload workload, Spec spec, int failAt, int rate, boolean pojo) {
        Jobs jobs = new Jobs(env, spec, failAt, pojo);
        switch (workload) {
            case WINDOW_AGG, STARTUP -> jobs.windowAggregate(TumblingEventTimeWindows.of(Duration.ofMillis(Spec.WINDOW_MS)));
            case SLIDING -> jobs.windowAggregate(
                    SlidingEventTimeWindows.of(Duration.ofMillis(Spec.WINDOW_MS), Duration.ofMillis(Spec.SLIDE_MS)));
            case TIMERS -> digest(jobs.timedPurchases().process(new Reminders()));
            case PATTERN -> Jumps.in(jobs.timedPurchases()).sinkTo(new DigestSink<>()).uid("sink");
            case KEYED_HEAP -> jobs.keyed(spec::uniformKey, 0);
            case KEYED_HEAP_STRINGS -> jobs.keyedByName();
            case KEYED_HEAP_CHAIN -> jobs.chain();
            case KEYED_ROCKSDB_HOT -> jobs.keyed(spec::skewedKey, 0);
            case KEYED_ROCKSDB_COLD -> jobs.keyed(spec::uniformKey, Spec.COLD_PAYLOAD_WORDS);
            case BIG_STATE -> jobs.keyed(spec::bigStateKey, Spec.BIG_PAYLOAD_WORDS);
            case INTERVAL_JOIN -> jobs.intervalJoin();
            case SESSION -> jobs.sessions();
            case KAFKA -> jobs.kafka();
            case JSONL, CSV -> BidFiles.define(env, workload == Workload.CSV, jobs.typeOf(AuctionModel.Bid.class));
            case LATENCY -> Latency.define(
                    jobs.source(new Latency.Clicks(spec, rate), Latency.Click.class, WatermarkStrategy.noWatermarks()), spec);
            default -> new Nexmark(jobs, jobs.source(new AuctionEvents(spec), AuctionModel.Event.class, watermarks()))
                    .define(workload);
        }
    }

    /** Its class is compiled, and its connector fetched, only for this workload. */
    private void kafka() {
        try {
            Class.forName("peer.KafkaJob")
                    .getDeclaredMethod("define", StreamExecutionEnvironment.class, TypeInformation.class, Accounts.Track.class)
                    .invoke(null, env, typeOf(Purchase.class), new Accounts.Track(spec, typeOf(Account.class), 0));
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(e);
        }
    }

    private void windowAggregate(WindowAssigner<Object, TimeWindow> windows) {
        digest(source(new Orders(spec), Order.class, watermarks())
                .keyBy(order -> order.shopId, Types.STRING)
                .window(windows)
                .aggregate(new AddOrder(), new LabelSales(),
                        typeOf(Sales.class), typeOf(Sales.class), Types.POJO(SalesRow.class)));
    }

    @SuppressWarnings("unchecked")
    private void keyed(KeyOf keyOf, int payloadWords) {
        Class<Account> account = (Class<Account>) (payloadWords > 0 ? WideAccount.class : Account.class);
        digest(source(new Purchases(spec, keyOf), Purchase.class, WatermarkStrategy.noWatermarks())
                .keyBy(purchase -> purchase.userId, Types.INT)
                .process(new Accounts.Track(spec, typeOf(account), payloadWords)));
    }

    private void keyedByName() {
        digest(source(new NamedPurchases(spec), NamedPurchase.class, WatermarkStrategy.noWatermarks())
                .keyBy(purchase -> purchase.userId, Types.STRING)
                .process(new Accounts.TrackByName(typeOf(Account.class))));
    }

    private void chain() {
        digest(source(new Purchases(spec, spec::uniformKey), Purchase.class, WatermarkStrategy.noWatermarks())
                .map(new Chain.AddTax(), typeOf(Purchase.class))
                .filter(purchase -> purchase.amount >= Spec.LEAST_CHARGE)
                .flatMap(new Chain.SplitLarge(), typeOf(Purchase.class))
                .keyBy(purchase -> purchase.userId, Types.INT)
                .process(new Accounts.Track(spec, typeOf(Account.class), 0))
                .uid("accounts")
                .map(new Chain.AddAverages()));
    }

    private KeyedStream<Purchase, Integer> timedPurchases() {
        return source(new Purchases(spec, spec::uniformKey), Purchase.class, watermarks())
                .keyBy(purchase -> purchase.userId, Types.INT);
    }

    private void sessions() {
        digest(timedPurchases()
                .window(EventTimeSessionWindows.withGap(Duration.ofMillis(Spec.SESSION_GAP_MS)))
                .process(new Summarize()));
    }

    private void intervalJoin() {
        digest(everyOther("orders", 0)
                .intervalJoin(everyOther("payments", 1))
                .between(Duration.ZERO, Duration.ofMillis(Spec.PAY_WITHIN_MS))
                .process(new PaidOrders()));
    }

    private KeyedStream<Purchase, Integer> everyOther(String name, int first) {
        Purchases purchases = new Purchases(spec, spec::uniformKey);
        IndexSource<Purchase> source = new IndexSource<>(
                (spec.events() + 1 - first) / 2, failAt / 2, (i, out) -> purchases.emit(2 * i + first, out));
        return env.fromSource(source, watermarks(), name, typeOf(Purchase.class))
                .setParallelism(Spec.PARALLELISM)
                .uid(name)
                .keyBy(purchase -> purchase.userId, Types.INT);
    }

    <T> TypeInformation<T> typeOf(Class<T> type) {
        return pojo || !Handwritten.Fields.class.isAssignableFrom(type) ? Types.POJO(type) : Handwritten.typeOf(type);
    }

    private static <T> WatermarkStrategy<T> watermarks() {
        return WatermarkStrategy.forBoundedOutOfOrderness(Duration.ofMillis(Spec.DISORDER_MS));
    }

    private <T> DataStream<T> source(IndexSource.Emitter<T> emitter, Class<T> type, WatermarkStrategy<T> watermarks) {
        return env.fromSource(new IndexSource<>(spec.events(), failAt, emitter), watermarks, "events", typeOf(type))
                .setParallelism(Spec.PARALLELISM)
                .uid("source");
    }

    static <T extends DigestSink.Row> void digest(SingleOutputStreamOperator<T> rows) {
        rows.uid("operator").sinkTo(new DigestSink<>()).uid("sink");
    }

    // Sources. Each emitter refills one object, which the shuffle serializes at once.

    private interface KeyOf extends IntUnaryOperator, Serializable {}

    private static final class Orders implements IndexSource.Emitter<Order> {
        private final Spec spec;
        private transient String[] shopIds;
        private transient Order order;

        Orders(Spec spec) {
            this.spec = spec;
        }

        @Override
        public void emit(int i, ReaderOutput<Order> out) {
            if (order == null) {
                order = new Order();
                shopIds = IntStream.range(0, spec.keys()).mapToObj(n -> "shop-" + n).toArray(String[]::new);
            }
            order.shopId = shopIds[spec.uniformKey(i)];
            order.amount = spec.amount(i);
            order.ts = spec.ts(i);
            out.collect(order, order.ts);
        }
    }

    private static final class Purchases implements IndexSource.Emitter<Purchase> {
        private final Spec spec;
        private final KeyOf keyOf;
        private transient Purchase purchase;

        Purchases(Spec spec, KeyOf keyOf) {
            this.spec = spec;
            this.keyOf = keyOf;
        }

        @Override
        public void emit(int i, ReaderOutput<Purchase> out) {
            if (purchase == null) {
                purchase = new Purchase();
            }
            purchase.userId = keyOf.applyAsInt(i);
            purchase.amount = spec.amount(i);
            purchase.ts = spec.ts(i);
            out.collect(purchase, purchase.ts);
        }
    }

    private static final class NamedPurchases implements IndexSource.Emitter<NamedPurchase> {
        private final Spec spec;
        private transient NamedPurchase purchase;

        NamedPurchases(Spec spec) {
            this.spec = spec;
        }

        @Override
        public void emit(int i, ReaderOutput<NamedPurchase> out) {
            if (purchase == null) {
                purchase = new NamedPurchase();
            }
            purchase.userId = "user-" + spec.uniformKey(i);
            purchase.amount = spec.amount(i);
            purchase.ts = spec.ts(i);
            out.collect(purchase, purchase.ts);
        }
    }

    // window-agg

    public static final class SalesRow implements DigestSink.Row {
        public String shopId;
        public long windowStart;
        public Sales sales;

        @Override
        public int term() {
            return Spec.hash(shopId.hashCode(), windowStart, sales.count, sales.sum, sales.max);
        }
    }

    private static final class AddOrder implements AggregateFunction<Order, Sales, Sales> {
        @Override
        public Sales createAccumulator() {
            return new Sales();
        }

        @Override
        public Sales add(Order order, Sales sales) {
            sales.count++;
            sales.sum += order.amount;
            sales.max = Math.max(sales.max, order.amount);
            return sales;
        }

        @Override
        public Sales getResult(Sales sales) {
            return sales;
        }

        @Override
        public Sales merge(Sales a, Sales b) {
            throw new UnsupportedOperationException("tumbling windows never merge");
        }
    }

    private static final class LabelSales extends ProcessWindowFunction<Sales, SalesRow, String, TimeWindow> {
        @Override
        public void process(String shopId, Context context, Iterable<Sales> sales, Collector<SalesRow> out) {
            SalesRow row = new SalesRow();
            row.shopId = shopId;
            row.windowStart = context.window().getStart();
            row.sales = sales.iterator().next();
            out.collect(row);
        }
    }

    // session

    public static final class SessionRow implements DigestSink.Row {
        public int userId;
        public long start;
        public long end;
        public int count;
        public int median;

        @Override
        public int term() {
            return Spec.hash(userId, start, end, count, median);
        }
    }

    private static final class Summarize extends ProcessWindowFunction<Purchase, SessionRow, Integer, TimeWindow> {
        private int[] amounts = new int[16];

        @Override
        public void process(Integer userId, Context context, Iterable<Purchase> purchases, Collector<SessionRow> out) {
            SessionRow row = new SessionRow();
            for (Purchase purchase : purchases) {
                if (row.count == amounts.length) {
                    amounts = Arrays.copyOf(amounts, 2 * amounts.length);
                }
                amounts[row.count++] = purchase.amount;
            }
            Arrays.sort(amounts, 0, row.count);
            row.userId = userId;
            row.start = context.window().getStart();
            row.end = context.window().getEnd();
            row.median = amounts[row.count / 2];
            out.collect(row);
        }
    }
}
