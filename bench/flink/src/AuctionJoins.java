package peer;

import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.ProcessFunction;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.util.Collector;
import peer.AuctionModel.Figure;
import peer.AuctionModel.Lot;
import peer.AuctionModel.Named;
import peer.AuctionModel.Pair;
import peer.AuctionModel.Seller;

/** The functions of the Nexmark queries that join: q3, q4 and q8. */
public final class AuctionJoins {
    private static final int EARLY_BID_MS = 1_000;

    private AuctionJoins() {}

    /** A row that the chained sink would only hash. */
    public static final class Hashed implements DigestSink.Row {
        public int hash;

        static Hashed of(int hash) {
            Hashed row = new Hashed();
            row.hash = hash;
            return row;
        }

        @Override
        public int term() {
            return hash;
        }
    }

    static final class Offers extends KeyedCoProcessFunction<Integer, Pair, Seller, Hashed> {
        private final TypeInformation<Seller> type;
        private transient ValueState<Seller> known;
        private transient ListState<Integer> waiting;

        Offers(TypeInformation<Seller> type) {
            this.type = type;
        }

        @Override
        public void open(OpenContext context) {
            known = getRuntimeContext().getState(new ValueStateDescriptor<>("seller", type));
            waiting = getRuntimeContext().getListState(new ListStateDescriptor<>("waiting", Types.INT));
        }

        @Override
        public void processElement1(Pair auction, Context context, Collector<Hashed> out) throws Exception {
            Seller seller = known.value();
            if (seller == null) {
                waiting.add(auction.id);
            } else {
                out.collect(offer(seller, auction.id));
            }
        }

        @Override
        public void processElement2(Seller seller, Context context, Collector<Hashed> out) throws Exception {
            known.update(seller);
            for (int auction : waiting.get()) {
                out.collect(offer(seller, auction));
            }
            waiting.clear();
        }

        private static Hashed offer(Seller seller, int auction) {
            return Hashed.of(Spec.hash(seller.name.hashCode(), seller.city.hashCode(), seller.state.hashCode(), auction, 0));
        }
    }

    /** Emits the category and the winning price of each auction as it closes. */
    static final class Sales extends KeyedCoProcessFunction<Integer, Lot, Figure, Pair> {
        private final TypeInformation<Lot> lotType;
        private final TypeInformation<Figure> bidType;
        private transient ValueState<Lot> open;
        private transient ListState<Figure> early;

        Sales(TypeInformation<Lot> lotType, TypeInformation<Figure> bidType) {
            this.lotType = lotType;
            this.bidType = bidType;
        }

        @Override
        public void open(OpenContext context) {
            open = getRuntimeContext().getState(new ValueStateDescriptor<>("lot", lotType));
            early = getRuntimeContext().getListState(new ListStateDescriptor<>("early", bidType));
        }

        @Override
        public void processElement1(Lot lot, Context context, Collector<Pair> out) throws Exception {
            for (Figure bid : early.get()) {
                if (beats(bid, lot)) {
                    lot.best = bid.value;
                }
            }
            early.clear();
            open.update(lot);
            context.timerService().registerEventTimeTimer(lot.expires);
        }

        @Override
        public void processElement2(Figure bid, Context context, Collector<Pair> out) throws Exception {
            Lot lot = open.value();
            if (lot == null) {
                early.add(bid);
                context.timerService().registerEventTimeTimer(bid.time - bid.time % EARLY_BID_MS + 2 * EARLY_BID_MS);
            } else if (beats(bid, lot)) {
                lot.best = bid.value;
                open.update(lot);
            }
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<Pair> out) throws Exception {
            Lot lot = open.value();
            if (lot != null && lot.best > 0) {
                out.collect(new Pair().set(lot.category, lot.best));
            }
            open.clear();
            early.clear();
        }

        private static boolean beats(Figure bid, Lot lot) {
            return bid.value > lot.best && bid.time >= lot.dateTime && bid.time <= lot.expires;
        }
    }

    static final class Averages extends KeyedProcessFunction<Integer, Pair, Hashed> {
        private transient ValueState<long[]> countAndTotal;

        @Override
        public void open(OpenContext context) {
            countAndTotal = getRuntimeContext().getState(new ValueStateDescriptor<>("sold", long[].class));
        }

        @Override
        public void processElement(Pair sale, Context context, Collector<Hashed> out) throws Exception {
            long[] known = countAndTotal.value();
            long[] sold = known == null ? new long[2] : known;
            int before = term(sale.id, sold[0], sold[1]);
            sold[0]++;
            sold[1] += sale.value;
            countAndTotal.update(sold);
            out.collect(Hashed.of(term(sale.id, sold[0], sold[1]) - before));
        }

        private static int term(int category, long count, long total) {
            return count == 0 ? 0 : Spec.hash(category, count, total, total / count, 0);
        }
    }

    static final class LabelSeller extends ProcessFunction<Named, Hashed> {
        @Override
        public void processElement(Named seller, Context context, Collector<Hashed> out) {
            long start = context.timestamp() + 1 - Spec.WINDOW_MS;
            out.collect(Hashed.of(Spec.hash(seller.id, seller.name.hashCode(), start, 0, 0)));
        }
    }
}
