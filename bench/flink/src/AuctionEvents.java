package peer;

import java.util.stream.IntStream;
import org.apache.flink.api.connector.source.ReaderOutput;
import peer.AuctionModel.Event;

/** The persons, auctions and bids of NEXMARK.md. It refills one event, which the chain reads at once. */
final class AuctionEvents implements IndexSource.Emitter<Event> {
    static final int LOCAL_CATEGORY = 10;

    private static final int ROUND = 50;
    private static final int AUCTIONS_PER_ROUND = 3;
    private static final int FIRST_ID = 1_000;
    private static final int HOT_EVERY = 100;
    private static final int OPEN_AUCTIONS = 100;
    private static final int ID_LEAD = 10;
    private static final int LONGEST_AUCTION_MS = 34;
    private static final int TEXTS = 1_024;
    private static final int FIRST_TEXT_LANE = 20;
    private static final int URL_LANE = 27;
    /** The least and the most letters, by lane. */
    private static final int[][] LETTERS = {
        {8, 16}, {12, 20}, {19, 19}, {4, 13}, {3, 20}, {3, 100}, {5, 12}, {20, 40}, {110, 160}, {310, 460}, {10, 20}
    };
    private static final String[] STATES = {"AZ", "CA", "ID", "OR", "WA", "WY"};
    private static final int[] PRICE_DIVISORS = {1, 10, 100, 1_000, 10_000, 100_000};

    private final Spec spec;
    private final String[][] texts;
    private transient Event event;

    AuctionEvents(Spec spec) {
        this.spec = spec;
        texts = IntStream.range(0, LETTERS.length).mapToObj(this::table).toArray(String[][]::new);
    }

    static int eurosOf(int dollars) {
        return (int) (dollars * 0.908);
    }

    @Override
    public void emit(int i, ReaderOutput<Event> out) {
        if (event == null) {
            event = new Event();
        }
        int round = i / ROUND;
        int place = i % ROUND;
        long time = Spec.EPOCH_MS + i / Spec.EVENTS_PER_MS;
        if (place > AUCTIONS_PER_ROUND) {
            event.kind = Event.BID;
            fill(event.bid, i, round, time);
        } else if (place == 0) {
            event.kind = Event.PERSON;
            fill(event.person, i, round, time);
        } else {
            event.kind = Event.AUCTION;
            fill(event.auction, i, round, time);
        }
        out.collect(event, time);
    }

    private void fill(AuctionModel.Person person, int i, int round, long time) {
        int text = spec.word(i, 1);
        int more = spec.word(i, 2);
        person.id = FIRST_ID + round;
        person.name = text(20, text >>> 22);
        person.email = text(21, text >>> 10);
        person.creditCard = text(22, text);
        person.city = text(23, more >>> 22);
        person.state = STATES[spec.pick(i, 3, 6)];
        person.dateTime = time;
        person.extra = text(28, more);
    }

    private void fill(AuctionModel.Auction auction, int i, int round, long time) {
        int text = spec.word(i, 1);
        auction.id = FIRST_ID + round * AUCTIONS_PER_ROUND + i % ROUND - 1;
        auction.itemName = text(24, text >>> 22);
        auction.description = text(25, text >>> 10);
        auction.initialBid = price(spec.word(i, 2));
        auction.reserve = auction.initialBid + price(spec.word(i, 3));
        auction.dateTime = time;
        auction.expires = time + 1 + spec.pick(i, 4, LONGEST_AUCTION_MS);
        auction.seller = idNear(spec.word(i, 5), 3, round, spec.keys());
        auction.category = LOCAL_CATEGORY + spec.pick(i, 6, 5);
        auction.extra = text(29, text);
    }

    private void fill(AuctionModel.Bid bid, int i, int round, long time) {
        int text = spec.word(i, 1);
        bid.auction = idNear(spec.word(i, 2), 1, (round + 1) * AUCTIONS_PER_ROUND - 1, OPEN_AUCTIONS);
        bid.bidder = idNear(spec.word(i, 3), 3, round, spec.keys());
        bid.price = price(spec.word(i, 4));
        bid.channel = text(26, text >>> 22);
        bid.url = text(URL_LANE, text >>> 10);
        bid.dateTime = time;
        bid.extra = text(30, text);
    }

    private static int price(int word) {
        return (10_000_000 + (word >>> 4) % 90_000_000) / PRICE_DIVISORS[(word >>> 1) % 6];
    }

    private static int idNear(int word, int hotMask, int newest, int active) {
        if ((word & hotMask) != 0) {
            return FIRST_ID + newest - newest % HOT_EVERY;
        }
        return FIRST_ID + newest + ID_LEAD - (word >>> 2) % (Math.min(active, newest + 1) + ID_LEAD);
    }

    private String text(int lane, int bits) {
        return texts[lane - FIRST_TEXT_LANE][bits & (TEXTS - 1)];
    }

    private String[] table(int index) {
        int lane = FIRST_TEXT_LANE + index;
        int least = LETTERS[index][0];
        String[] table = new String[TEXTS];
        for (int entry = 0; entry < TEXTS; entry++) {
            StringBuilder text = new StringBuilder(lane == URL_LANE ? "https://example.com/" : "");
            int length = least + spec.pick(entry, lane, LETTERS[index][1] - least + 1);
            for (int at = 0; at < length; at++) {
                text.append((char) ('a' + spec.pick(entry * TEXTS + at, lane, 26)));
            }
            table[entry] = text.toString();
        }
        return table;
    }
}
