package peer;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.functions.PatternProcessFunction;
import org.apache.flink.cep.functions.TimedOutPartialMatchHandler;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.conditions.IterativeCondition;
import org.apache.flink.cep.pattern.conditions.SimpleCondition;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;
import peer.Model.Purchase;

/** The pattern workload, on Flink's CEP library. */
public final class Jumps {
    public static final class Row implements DigestSink.Row {
        public int userId;
        public long start;
        public int probe;
        public int modest;
        public int jump;

        @Override
        public int term() {
            return Spec.hash(userId, start, probe, modest, jump);
        }
    }

    private static final OutputTag<Row> TIMED_OUT = new OutputTag<>("timed-out", Types.POJO(Row.class));

    private Jumps() {}

    /** The matches and the partial matches that timed out. */
    static DataStream<Row> in(DataStream<Purchase> byUser) {
        Pattern<Purchase, Purchase> pattern = Pattern.<Purchase>begin("probe")
                .where(SimpleCondition.of(purchase -> purchase.amount <= Spec.PROBE_AMOUNT))
                .next("modest")
                .where(SimpleCondition.of(purchase -> purchase.amount <= Spec.MODEST_AMOUNT))
                .followedBy("jump")
                .where(new IsJump())
                .within(Duration.ofMillis(Spec.PATTERN_MS));
        SingleOutputStreamOperator<Row> matches = CEP.pattern(byUser, pattern, (a, b) -> a.amount - b.amount)
                .process(new Describe(), Types.POJO(Row.class))
                .uid("operator");
        return matches.union(matches.getSideOutput(TIMED_OUT));
    }

    private static final class IsJump extends IterativeCondition<Purchase> {
        @Override
        public boolean filter(Purchase purchase, Context<Purchase> context) throws Exception {
            // Looking back is costly, so it comes last.
            return purchase.amount > Spec.LEAST_JUMP
                    && purchase.amount >= context.getEventsForPattern("modest").iterator().next().amount + Spec.LEAST_JUMP;
        }
    }

    private static final class Describe extends PatternProcessFunction<Purchase, Row>
            implements TimedOutPartialMatchHandler<Purchase> {
        @Override
        public void processMatch(Map<String, List<Purchase>> match, Context context, Collector<Row> out) {
            out.collect(rowOf(match));
        }

        @Override
        public void processTimedOutMatch(Map<String, List<Purchase>> match, Context context) {
            context.output(TIMED_OUT, rowOf(match));
        }

        private static Row rowOf(Map<String, List<Purchase>> match) {
            Purchase probe = match.get("probe").get(0);
            Row row = new Row();
            row.userId = probe.userId;
            row.start = probe.ts;
            row.probe = probe.amount;
            row.modest = amountOf(match.get("modest"));
            row.jump = amountOf(match.get("jump"));
            return row;
        }

        private static int amountOf(List<Purchase> step) {
            return step == null ? 0 : step.get(0).amount;
        }
    }
}
