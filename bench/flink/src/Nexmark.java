package peer;

import java.io.Serializable;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.function.ToIntFunction;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.CoGroupFunction;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;
import peer.AuctionModel.Bid;
import peer.AuctionModel.Event;
import peer.AuctionModel.Figure;
import peer.AuctionModel.Lot;
import peer.AuctionModel.Named;
import peer.AuctionModel.Pair;
import peer.AuctionModel.Seller;

/** The queries of NEXMARK.md. Each filters and projects in one step, and shuffles only the fields that it needs. */
public final class Nexmark {
    private static final int WATCHED_EVERY = 123;
    private static final int BID_GROUPS = 128;
    private static final Duration WINDOW = Duration.ofMillis(Spec.WINDOW_MS);
    private static final Duration HOT_SLIDE = Duration.ofSeconds(2);
    private static final Duration BIDDER_GAP = Duration.ofSeconds(10);

    private final Jobs jobs;
    private final DataStream<Event> events;

    Nexmark(Jobs jobs, DataStream<Event> events) {
        this.jobs = jobs;
        this.events = events;
    }

    void define(Workload query) {
        switch (query) {
            case NEXMARK_Q0 -> Jobs.digest(select(Bid.class, e -> e.kind == Event.BID ? e.bid : null));
            case NEXMARK_Q1 -> Jobs.digest(select(Bid.class, e -> e.kind == Event.BID ? inEuros(e.bid) : null));
            case NEXMARK_Q2 -> Jobs.digest(select(Pair.class, e -> e.kind == Event.BID && e.bid.auction % WATCHED_EVERY == 0
                    ? new Pair().set(e.bid.auction, e.bid.price)
                    : null));
            case NEXMARK_Q3 -> localOffers();
            case NEXMARK_Q4 -> averagePrices();
            case NEXMARK_Q5 -> hotItems();
            case NEXMARK_Q7 -> highestBids();
            case NEXMARK_Q8 -> newSellers();
            case NEXMARK_Q11 -> sessions();
            default -> throw new IllegalArgumentException(query + " is not a query");
        }
    }

    static Bid inEuros(Bid bid) {
        bid.price = AuctionEvents.eurosOf(bid.price);
        return bid;
    }

    private static boolean isLocal(String state) {
        return state.equals("OR") || state.equals("ID") || state.equals("CA");
    }

    private void localOffers() {
        DataStream<Pair> auctions = select(Pair.class,
                e -> e.kind == Event.AUCTION && e.auction.category == AuctionEvents.LOCAL_CATEGORY
                        ? new Pair().set(e.auction.id, e.auction.seller)
                        : null);
        DataStream<Seller> sellers = select(Seller.class, e -> e.kind == Event.PERSON && isLocal(e.person.state)
                ? new Seller().set(e.person.id, e.person.name, e.person.city, e.person.state)
                : null);
        Jobs.digest(auctions.keyBy(auction -> auction.value, Types.INT)
                .connect(sellers.keyBy(seller -> seller.id, Types.INT))
                .process(new AuctionJoins.Offers(jobs.typeOf(Seller.class))));
    }

    private void averagePrices() {
        DataStream<Lot> lots = select(Lot.class, e -> e.kind == Event.AUCTION
                ? new Lot().set(e.auction.id, e.auction.category, e.auction.dateTime, e.auction.expires, 0)
                : null);
        DataStream<Figure> bids = select(Figure.class,
                e -> e.kind == Event.BID ? new Figure().set(e.bid.auction, e.bid.price, e.bid.dateTime) : null);
        Jobs.digest(lots.keyBy(lot -> lot.id, Types.INT)
                .connect(bids.keyBy(bid -> bid.id, Types.INT))
                .process(new AuctionJoins.Sales(jobs.typeOf(Lot.class), jobs.typeOf(Figure.class)), jobs.typeOf(Pair.class))
                .keyBy(sale -> sale.id, Types.INT)
                .process(new AuctionJoins.Averages()));
    }

    private void hotItems() {
        WindowFunction<Integer, Figure, Integer, TimeWindow> label = (auction, window, counts, out) ->
                out.collect(new Figure().set(auction, counts.iterator().next(), window.getStart()));
        KeyedStream<Figure, Long> counts = select(Types.INT, e -> e.kind == Event.BID ? e.bid.auction : null)
                .keyBy(auction -> auction, Types.INT)
                .window(SlidingEventTimeWindows.of(WINDOW, HOT_SLIDE))
                .aggregate(new Count(), label, Count.TYPE, jobs.typeOf(Figure.class))
                .keyBy(count -> count.time, Types.LONG);
        Jobs.digest(highest(counts, HOT_SLIDE, count -> count.value));
    }

    private void highestBids() {
        KeyedStream<Bid, Integer> byGroup = select(Bid.class, e -> e.kind == Event.BID ? e.bid : null)
                .keyBy(bid -> bid.auction % BID_GROUPS, Types.INT);
        KeyedStream<Bid, Long> byWindow =
                highest(byGroup, WINDOW, bid -> bid.price).keyBy(bid -> bid.dateTime / Spec.WINDOW_MS, Types.LONG);
        Jobs.digest(highest(byWindow, WINDOW, bid -> bid.price));
    }

    /** A row's time is its window's last millisecond, which a function of coGroup is not told. */
    private void newSellers() {
        CoGroupFunction<Named, Integer, Named> withAuctions = (persons, auctions, out) -> {
            if (auctions.iterator().hasNext()) {
                persons.forEach(out::collect);
            }
        };
        Jobs.digest(select(Named.class, e -> e.kind == Event.PERSON ? new Named().set(e.person.id, e.person.name) : null)
                .coGroup(select(Types.INT, e -> e.kind == Event.AUCTION ? e.auction.seller : null))
                .where(person -> person.id, Types.INT)
                .equalTo(seller -> seller, Types.INT)
                .window(TumblingEventTimeWindows.of(WINDOW))
                .apply(withAuctions, jobs.typeOf(Named.class))
                .process(new AuctionJoins.LabelSeller()));
    }

    private void sessions() {
        WindowFunction<Integer, Jobs.SessionRow, Integer, TimeWindow> label = (bidder, window, counts, out) -> {
            Jobs.SessionRow row = new Jobs.SessionRow();
            row.userId = bidder;
            row.start = window.getStart();
            row.end = window.getEnd();
            row.count = counts.iterator().next();
            out.collect(row);
        };
        Jobs.digest(select(Types.INT, e -> e.kind == Event.BID ? e.bid.bidder : null)
                .keyBy(bidder -> bidder, Types.INT)
                .window(EventTimeSessionWindows.withGap(BIDDER_GAP))
                .aggregate(new Count(), label, Count.TYPE, Types.POJO(Jobs.SessionRow.class)));
    }

    /** Gives null for an event that it leaves out. */
    private interface Selection<T> extends FlatMapFunction<Event, T> {
        T of(Event event);

        @Override
        default void flatMap(Event event, Collector<T> out) {
            T selected = of(event);
            if (selected != null) {
                out.collect(selected);
            }
        }
    }

    private <T> SingleOutputStreamOperator<T> select(Class<T> type, Selection<T> selection) {
        return select(jobs.typeOf(type), selection);
    }

    private <T> SingleOutputStreamOperator<T> select(TypeInformation<T> type, Selection<T> selection) {
        return events.flatMap(selection, type);
    }

    private static <T, K> SingleOutputStreamOperator<T> highest(KeyedStream<T, K> keyed, Duration size, Score<T> score) {
        WindowFunction<List<T>, T, K, TimeWindow> each =
                (key, window, leaders, out) -> leaders.iterator().next().forEach(out::collect);
        return keyed.window(TumblingEventTimeWindows.of(size))
                .aggregate(new Highest<>(score), each, Types.LIST(keyed.getType()), keyed.getType());
    }

    private interface Score<T> extends ToIntFunction<T>, Serializable {}

    /** All the records that share the highest score. */
    private static final class Highest<T> implements AggregateFunction<T, List<T>, List<T>> {
        private final Score<T> score;

        Highest(Score<T> score) {
            this.score = score;
        }

        @Override
        public List<T> add(T record, List<T> leaders) {
            int lead = leaders.isEmpty() ? 0 : score.applyAsInt(record) - score.applyAsInt(leaders.get(0));
            if (lead > 0) {
                leaders.clear();
            }
            if (lead >= 0) {
                leaders.add(record);
            }
            return leaders;
        }

        @Override public List<T> createAccumulator() { return new ArrayList<>(); }
        @Override public List<T> getResult(List<T> leaders) { return leaders; }
        @Override public List<T> merge(List<T> a, List<T> b) { throw new UnsupportedOperationException("tumbling windows never merge"); }
    }

    private static final class Count implements AggregateFunction<Integer, int[], Integer> {
        static final TypeInformation<int[]> TYPE = TypeInformation.of(int[].class);

        @Override
        public int[] add(Integer record, int[] count) {
            count[0]++;
            return count;
        }

        @Override public int[] createAccumulator() { return new int[1]; }
        @Override public Integer getResult(int[] count) { return count[0]; }
        @Override public int[] merge(int[] a, int[] b) { return new int[] {a[0] + b[0]}; }
    }
}
