package peer;

import java.io.IOException;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataOutputView;
import org.apache.flink.types.StringValue;

/** Nexmark's events, and the parts of them that its queries shuffle and keep. */
public final class AuctionModel {
    private AuctionModel() {}

    /** Never leaves the source's chain. */
    public static final class Event {
        static final int PERSON = 0;
        static final int AUCTION = 1;
        static final int BID = 2;

        public int kind;
        public Person person = new Person();
        public Auction auction = new Auction();
        public Bid bid = new Bid();
    }

    public static final class Person {
        public int id;
        public String name;
        public String email;
        public String creditCard;
        public String city;
        public String state;
        public long dateTime;
        public String extra;
    }

    public static final class Auction {
        public int id;
        public String itemName;
        public String description;
        public int initialBid;
        public int reserve;
        public long dateTime;
        public long expires;
        public int seller;
        public int category;
        public String extra;
    }

    public static final class Bid implements Handwritten.Fields<Bid>, DigestSink.Row {
        public int auction;
        public int bidder;
        public int price;
        public String channel;
        public String url;
        public long dateTime;
        public String extra;

        Bid set(int auction, int bidder, int price, String channel, String url, long dateTime, String extra) {
            this.auction = auction;
            this.bidder = bidder;
            this.price = price;
            this.channel = channel;
            this.url = url;
            this.dateTime = dateTime;
            this.extra = extra;
            return this;
        }

        @Override public Bid blank() { return new Bid(); }
        @Override public Bid copy() { return blank().set(auction, bidder, price, channel, url, dateTime, extra); }

        @Override
        public int term() {
            return Spec.hash(auction, bidder, price, dateTime, channel.length() + url.length() + extra.length());
        }

        @Override
        public void write(DataOutputView out) throws IOException {
            out.writeInt(auction);
            out.writeInt(bidder);
            out.writeInt(price);
            StringValue.writeString(channel, out);
            StringValue.writeString(url, out);
            out.writeLong(dateTime);
            StringValue.writeString(extra, out);
        }

        @Override
        public Bid read(DataInputView in) throws IOException {
            auction = in.readInt();
            bidder = in.readInt();
            price = in.readInt();
            channel = StringValue.readString(in);
            url = StringValue.readString(in);
            dateTime = in.readLong();
            extra = StringValue.readString(in);
            return this;
        }
    }

    public static final class Seller implements Handwritten.Fields<Seller> {
        public int id;
        public String name;
        public String city;
        public String state;

        Seller set(int id, String name, String city, String state) {
            this.id = id;
            this.name = name;
            this.city = city;
            this.state = state;
            return this;
        }

        @Override public Seller blank() { return new Seller(); }
        @Override public Seller copy() { return blank().set(id, name, city, state); }

        @Override
        public void write(DataOutputView out) throws IOException {
            out.writeInt(id);
            StringValue.writeString(name, out);
            StringValue.writeString(city, out);
            StringValue.writeString(state, out);
        }

        @Override
        public Seller read(DataInputView in) throws IOException {
            id = in.readInt();
            name = StringValue.readString(in);
            city = StringValue.readString(in);
            state = StringValue.readString(in);
            return this;
        }
    }

    public static final class Named implements Handwritten.Fields<Named> {
        public int id;
        public String name;

        Named set(int id, String name) {
            this.id = id;
            this.name = name;
            return this;
        }

        @Override public Named blank() { return new Named(); }
        @Override public Named copy() { return blank().set(id, name); }

        @Override
        public void write(DataOutputView out) throws IOException {
            out.writeInt(id);
            StringValue.writeString(name, out);
        }

        @Override
        public Named read(DataInputView in) throws IOException {
            id = in.readInt();
            name = StringValue.readString(in);
            return this;
        }
    }

    public static final class Lot implements Handwritten.Fields<Lot> {
        public int id;
        public int category;
        public long dateTime;
        public long expires;
        public int best;

        Lot set(int id, int category, long dateTime, long expires, int best) {
            this.id = id;
            this.category = category;
            this.dateTime = dateTime;
            this.expires = expires;
            this.best = best;
            return this;
        }

        @Override public Lot blank() { return new Lot(); }
        @Override public Lot copy() { return blank().set(id, category, dateTime, expires, best); }

        @Override
        public void write(DataOutputView out) throws IOException {
            out.writeInt(id);
            out.writeInt(category);
            out.writeLong(dateTime);
            out.writeLong(expires);
            out.writeInt(best);
        }

        @Override
        public Lot read(DataInputView in) throws IOException {
            id = in.readInt();
            category = in.readInt();
            dateTime = in.readLong();
            expires = in.readLong();
            best = in.readInt();
            return this;
        }
    }

    /** An id with a number and a time: a bid on an auction, or the count of a window. */
    public static final class Figure implements Handwritten.Fields<Figure>, DigestSink.Row {
        public int id;
        public int value;
        public long time;

        Figure set(int id, int value, long time) {
            this.id = id;
            this.value = value;
            this.time = time;
            return this;
        }

        @Override public Figure blank() { return new Figure(); }
        @Override public Figure copy() { return blank().set(id, value, time); }

        @Override
        public int term() {
            return Spec.hash(id, time, value, 0, 0);
        }

        @Override
        public void write(DataOutputView out) throws IOException {
            out.writeInt(id);
            out.writeInt(value);
            out.writeLong(time);
        }

        @Override
        public Figure read(DataInputView in) throws IOException {
            id = in.readInt();
            value = in.readInt();
            time = in.readLong();
            return this;
        }
    }

    public static final class Pair implements Handwritten.Fields<Pair>, DigestSink.Row {
        public int id;
        public int value;

        Pair set(int id, int value) {
            this.id = id;
            this.value = value;
            return this;
        }

        @Override public Pair blank() { return new Pair(); }
        @Override public Pair copy() { return blank().set(id, value); }

        @Override
        public int term() {
            return Spec.hash(id, value, 0, 0, 0);
        }

        @Override
        public void write(DataOutputView out) throws IOException {
            out.writeInt(id);
            out.writeInt(value);
        }

        @Override
        public Pair read(DataInputView in) throws IOException {
            id = in.readInt();
            value = in.readInt();
            return this;
        }
    }
}
