package peer;

import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;
import peer.Model.Account;
import peer.Model.NamedPurchase;
import peer.Model.Purchase;
import peer.Model.WideAccount;

/** The stateful operator of the keyed-* workloads and big-state. It refills one row, which the chain uses at once. */
public final class Accounts {
    private Accounts() {}

    public static class Change {
        public int count;
        public long total;
        public long lastTs;
        public int check;
        public long oldTotal;
        public long oldLastTs;

        /** Adds a purchase to the account, and describes that. */
        final void apply(Account account, int amount, long ts) {
            oldTotal = account.total;
            oldLastTs = account.lastTs;
            count = ++account.count;
            total = account.total += amount;
            lastTs = account.lastTs = Math.max(account.lastTs, ts);
        }

        final int termOf(int user) {
            int before = count == 1 ? 0 : Spec.hash(user, count - 1, oldTotal, oldLastTs, check);
            return Spec.hash(user, count, total, lastTs, check) - before;
        }
    }

    public static final class ChangeRow extends Change implements DigestSink.Row {
        public int userId;

        @Override
        public int term() {
            return termOf(userId);
        }
    }

    public static final class NamedChangeRow extends Change implements DigestSink.Row {
        public String userId;

        @Override
        public int term() {
            return termOf(userId.hashCode());
        }
    }

    static final class Track extends KeyedProcessFunction<Integer, Purchase, ChangeRow> {
        private final Spec spec;
        private final TypeInformation<Account> type;
        private final int payloadWords;
        private transient ValueState<Account> state;
        private transient ChangeRow row;

        Track(Spec spec, TypeInformation<Account> type, int payloadWords) {
            this.spec = spec;
            this.type = type;
            this.payloadWords = payloadWords;
        }

        @Override
        public void open(OpenContext context) {
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("account", type));
            row = new ChangeRow();
        }

        @Override
        public void processElement(Purchase purchase, Context context, Collector<ChangeRow> out) throws Exception {
            Account account = state.value();
            if (account == null) {
                account = newAccount(purchase.userId);
            }
            row.userId = purchase.userId;
            row.apply(account, purchase.amount, purchase.ts);
            row.check = payloadWords > 0 ? Spec.check(((WideAccount) account).payload) : 0;
            state.update(account);
            out.collect(row);
        }

        private Account newAccount(int userId) {
            if (payloadWords == 0) {
                return new Account();
            }
            WideAccount account = new WideAccount();
            account.payload = spec.payload(userId, payloadWords);
            return account;
        }
    }

    static final class TrackByName extends KeyedProcessFunction<String, NamedPurchase, NamedChangeRow> {
        private final TypeInformation<Account> type;
        private transient ValueState<Account> state;
        private transient NamedChangeRow row;

        TrackByName(TypeInformation<Account> type) {
            this.type = type;
        }

        @Override
        public void open(OpenContext context) {
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("account", type));
            row = new NamedChangeRow();
        }

        @Override
        public void processElement(NamedPurchase purchase, Context context, Collector<NamedChangeRow> out)
                throws Exception {
            Account account = state.value();
            if (account == null) {
                account = new Account();
            }
            row.userId = purchase.userId;
            row.apply(account, purchase.amount, purchase.ts);
            state.update(account);
            out.collect(row);
        }
    }
}
