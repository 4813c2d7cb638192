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
        person.id = FIRST_ID + round;
        person.name = text(i, 20);
        person.email = text(i, 21);
        person.creditCard = text(i, 22);
        person.city = text(i, 23);
        person.state = STATES[spec.pick(i, 1, 6)];
        person.dateTime = time;
        person.extra = text(i, 28);
    }

    private void fill(AuctionModel.Auction auction, int i, int round, long time) {
        auction.id = FIRST_ID + round * AUCTIONS_PER_ROUND + i % ROUND - 1;
        auction.itemName = text(i, 24);
        auction.description = text(i, 25);
        auction.initialBid = price(i, 1);
        auction.reserve = auction.initialBid + price(i, 3);
        auction.dateTime = time;
        auction.expires = time + 1 + spec.pick(i, 5, LONGEST_AUCTION_MS);
        auction.seller = idNear(i, 6, round, spec.keys(), 4);
        auction.category = LOCAL_CATEGORY + spec.pick(i, 8, 5);
        auction.extra = text(i, 29);
    }

    private void fill(AuctionModel.Bid bid, int i, int round, long time) {
        bid.auction = idNear(i, 1, (round + 1) * AUCTIONS_PER_ROUND - 1, OPEN_AUCTIONS, 2);
        bid.bidder = idNear(i, 3, round, spec.keys(), 4);
        bid.price = price(i, 5);
        bid.channel = text(i, 26);
        bid.url = text(i, URL_LANE);
        bid.dateTime = time;
        bid.extra = text(i, 30);
    }

    private int price(int i, int lane) {
        return (10_000_000 + spec.pick(i, lane, 90_000_000)) / PRICE_DIVISORS[spec.pick(i, lane + 1, 6)];
    }

    private int idNear(int i, int lane, int newest, int active, int oneIn) {
        if (spec.pick(i, lane, oneIn) > 0) {
            return FIRST_ID + newest - newest % HOT_EVERY;
        }
        int oldest = Math.max(0, newest + 1 - active);
        return FIRST_ID + oldest + spec.pick(i, lane + 1, newest + 1 - oldest + ID_LEAD);
    }

    private String text(int i, int lane) {
        return texts[lane - FIRST_TEXT_LANE][spec.pick(i, lane, TEXTS)];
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
