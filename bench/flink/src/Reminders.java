package peer;

import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;
import peer.Model.Purchase;

/** The operator of the timers workload. It refills one row, which the chain uses at once. */
public final class Reminders extends KeyedProcessFunction<Integer, Purchase, Reminders.Row> {
    public static final class Row implements DigestSink.Row {
        public int userId;
        public long time;
        public int count;

        @Override
        public int term() {
            return Spec.hash(userId, time, count, 0, 0);
        }
    }

    private transient ValueState<Integer> sent;
    private transient Row row;

    @Override
    public void open(OpenContext context) {
        sent = getRuntimeContext().getState(new ValueStateDescriptor<>("sent", Types.INT));
        row = new Row();
    }

    @Override
    public void processElement(Purchase purchase, Context context, Collector<Row> out) {
        context.timerService().registerEventTimeTimer(purchase.ts + Spec.REMINDER_MS);
    }

    @Override
    public void onTimer(long time, OnTimerContext context, Collector<Row> out) throws Exception {
        Integer before = sent.value();
        row.userId = context.getCurrentKey();
        row.time = time;
        row.count = before == null ? 1 : before + 1;
        sent.update(row.count);
        out.collect(row);
    }
}
