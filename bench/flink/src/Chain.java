package peer;

import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.util.Collector;
import peer.Accounts.ChangeRow;
import peer.Model.Purchase;

/** The stateless operators of keyed-heap-chain. None allocates: each changes its input, or refills one row. */
public final class Chain {
    private Chain() {}

    static final class AddTax implements MapFunction<Purchase, Purchase> {
        @Override
        public Purchase map(Purchase purchase) {
            purchase.amount += purchase.amount / 5;
            return purchase;
        }
    }

    static final class SplitLarge implements FlatMapFunction<Purchase, Purchase> {
        @Override
        public void flatMap(Purchase purchase, Collector<Purchase> out) {
            int amount = purchase.amount;
            if (amount > Spec.GREATEST_CHARGE) {
                purchase.amount = Spec.GREATEST_CHARGE;
                out.collect(purchase);
                purchase.amount = amount - Spec.GREATEST_CHARGE;
            }
            out.collect(purchase);
        }
    }

    public static final class AverageRow implements DigestSink.Row {
        public int userId;
        public int count;
        public long total;
        public long lastTs;
        public long average;
        public long oldTotal;
        public long oldLastTs;
        public long oldAverage;

        @Override
        public int term() {
            int before = count == 1 ? 0 : Spec.hash(userId, count - 1, oldTotal, oldLastTs, oldAverage);
            return Spec.hash(userId, count, total, lastTs, average) - before;
        }
    }

    static final class AddAverages extends RichMapFunction<ChangeRow, AverageRow> {
        private transient AverageRow row;

        @Override
        public void open(OpenContext context) {
            row = new AverageRow();
        }

        @Override
        public AverageRow map(ChangeRow change) {
            row.userId = change.userId;
            row.count = change.count;
            row.total = change.total;
            row.lastTs = change.lastTs;
            row.average = change.total / change.count;
            row.oldTotal = change.oldTotal;
            row.oldLastTs = change.oldLastTs;
            row.oldAverage = change.count == 1 ? 0 : change.oldTotal / (change.count - 1);
            return row;
        }
    }
}
