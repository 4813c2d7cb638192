package peer;

import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.util.Collector;
import peer.Model.Purchase;

/** The function of interval-join. It refills one row, which the chained sink reads at once. */
public final class PaidOrders extends ProcessJoinFunction<Purchase, Purchase, PaidOrders.Pair> {
    public static final class Pair implements DigestSink.Row {
        public Purchase order;
        public Purchase payment;

        @Override
        public int term() {
            return Spec.hash(order.userId, order.ts, order.amount, payment.ts, payment.amount);
        }
    }

    private transient Pair pair;

    @Override
    public void processElement(Purchase order, Purchase payment, Context context, Collector<Pair> out) {
        if (pair == null) {
            pair = new Pair();
        }
        pair.order = order;
        pair.payment = payment;
        out.collect(pair);
    }
}
