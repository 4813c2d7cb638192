package peer;

import java.io.Serializable;
import java.nio.ByteBuffer;

/** The event generator and the row hash of WORKLOADS.md. Nothing here depends on Flink. */
public record Spec(int events, int keys, int seed, int salt) implements Serializable {
    static final int PARALLELISM = 2;
    static final int DISORDER_MS = 200;
    static final int WINDOW_MS = 10_000;
    static final int SLIDE_MS = 1_000;
    static final int REMINDER_MS = 5_000;
    static final int PATTERN_MS = 5_000;
    static final int PROBE_AMOUNT = 200;
    static final int MODEST_AMOUNT = 500;
    static final int LEAST_JUMP = 500;
    static final int SESSION_GAP_MS = 2_000;
    static final int PAY_WITHIN_MS = 2_000;
    static final int COLD_PAYLOAD_WORDS = 20;
    static final int BIG_PAYLOAD_WORDS = 95;
    static final int PROBES = 10_000;
    static final int LEAST_CHARGE = 120;
    static final int GREATEST_CHARGE = 1_080;
    static final long EPOCH_MS = 1_700_000_000_000L;
    static final int EVENTS_PER_MS = 100;

    private static final int GOLDEN = 0x9e3779b9;

    Spec(int events, int keys, int seed) {
        this(events, keys, seed, mix(seed));
    }

    static int mix(int x) {
        x = (x ^ (x >>> 16)) * 0x85ebca6b;
        x = (x ^ (x >>> 13)) * 0xc2b2ae35;
        return x ^ (x >>> 16);
    }

    int word(int i, int lane) {
        return mix(mix(i ^ salt) + lane * GOLDEN);
    }

    int pick(int i, int lane, int bound) {
        return (word(i, lane) >>> 1) % bound;
    }

    int amount(int i) {
        return 1 + pick(i, 2, 1000);
    }

    long ts(int i) {
        return EPOCH_MS + i / EVENTS_PER_MS - pick(i, 3, DISORDER_MS);
    }

    int uniformKey(int i) {
        return pick(i, 1, keys);
    }

    int skewedKey(int i) {
        int width = 1 << pick(i, 4, 32 - Integer.numberOfLeadingZeros(keys));
        long rank = width - 1 + pick(i, 1, width);
        return (int) (rank * 611_953 % keys);
    }

    /** Load every key, then update one key in each hundred, then probe at random. */
    int bigStateKey(int i) {
        if (i < keys) {
            return i;
        }
        int update = i - keys;
        return update < keys / 100 ? update * 100 + pick(i, 1, 100) : uniformKey(i);
    }

    byte[] payload(int userId, int words) {
        ByteBuffer bytes = ByteBuffer.allocate(4 * words);
        for (int w = 0; w < words; w++) {
            bytes.putInt(word(userId, 16 + w));
        }
        return bytes.array();
    }

    static int check(byte[] payload) {
        ByteBuffer bytes = ByteBuffer.wrap(payload);
        int sum = 0;
        while (bytes.hasRemaining()) {
            sum += bytes.getInt();
        }
        return sum;
    }

    /** Hashes the low 32 bits of each field. */
    static int hash(long a, long b, long c, long d, long e) {
        return mix(mix(mix(mix(mix(GOLDEN + (int) a) + (int) b) + (int) c) + (int) d) + (int) e);
    }
}
