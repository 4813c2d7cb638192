package peer;

import java.util.Locale;

/** The workloads, with their default sizes. */
enum Workload {
    WINDOW_AGG(100_000_000, 10_000, false),
    SLIDING(20_000_000, 10_000, false),
    TIMERS(20_000_000, 100_000, false),
    PATTERN(8_000_000, 100_000, false),
    KEYED_HEAP(60_000_000, 1_000_000, false),
    KEYED_HEAP_STRINGS(60_000_000, 1_000_000, false),
    KEYED_HEAP_CHAIN(60_000_000, 1_000_000, false),
    INTERVAL_JOIN(20_000_000, 100_000, false),
    KEYED_ROCKSDB_HOT(12_000_000, 1_000_000, true),
    KEYED_ROCKSDB_COLD(8_000_000, 10_000_000, true),
    SESSION(3_000_000, 100_000, true),
    BIG_STATE(0, 2_500_000, true),
    KAFKA(20_000_000, 1_000_000, false),
    NEXMARK_Q0(300_000_000, 1_000, false),
    NEXMARK_Q1(300_000_000, 1_000, false),
    NEXMARK_Q2(300_000_000, 1_000, false),
    NEXMARK_Q3(120_000_000, 1_000, false),
    NEXMARK_Q4(20_000_000, 1_000, false),
    NEXMARK_Q5(10_000_000, 1_000, false),
    NEXMARK_Q7(22_000_000, 1_000, false),
    NEXMARK_Q8(70_000_000, 1_000, false),
    NEXMARK_Q11(8_000_000, 1_000, false),
    JSONL(5_000_000, 1_000, false),
    CSV(6_000_000, 1_000, false),
    LATENCY(18_000_000, 100_000, false),
    STARTUP(1_000, 10_000, false);

    final int events;
    final int keys;
    final boolean rocksDb;

    Workload(int events, int keys, boolean rocksDb) {
        this.events = events;
        this.keys = keys;
        this.rocksDb = rocksDb;
    }

    static Workload named(String name) {
        for (Workload workload : values()) {
            if (workload.toString().equals(name)) {
                return workload;
            }
        }
        throw new IllegalArgumentException("unknown workload: " + name);
    }

    @Override
    public String toString() {
        return name().toLowerCase(Locale.ROOT).replace('_', '-');
    }
}
