package peer;

import java.io.IOException;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataOutputView;
import org.apache.flink.types.StringValue;

/** Events and state. They are POJOs; their methods serve only {@code --serializers handwritten}. */
public final class Model {
    private Model() {}

    public static final class Order implements Handwritten.Fields<Order> {
        public String shopId;
        public int amount;
        public long ts;

        @Override
        public Order blank() {
            return new Order();
        }

        @Override
        public Order copy() {
            Order copy = blank();
            copy.shopId = shopId;
            copy.amount = amount;
            copy.ts = ts;
            return copy;
        }

        @Override
        public void write(DataOutputView out) throws IOException {
            StringValue.writeString(shopId, out);
            out.writeInt(amount);
            out.writeLong(ts);
        }

        @Override
        public Order read(DataInputView in) throws IOException {
            shopId = StringValue.readString(in);
            amount = in.readInt();
            ts = in.readLong();
            return this;
        }
    }

    public static final class Purchase implements Handwritten.Fields<Purchase> {
        public int userId;
        public int amount;
        public long ts;

        @Override
        public Purchase blank() {
            return new Purchase();
        }

        @Override
        public Purchase copy() {
            Purchase copy = blank();
            copy.userId = userId;
            copy.amount = amount;
            copy.ts = ts;
            return copy;
        }

        @Override
        public void write(DataOutputView out) throws IOException {
            out.writeInt(userId);
            out.writeInt(amount);
            out.writeLong(ts);
        }

        @Override
        public Purchase read(DataInputView in) throws IOException {
            userId = in.readInt();
            amount = in.readInt();
            ts = in.readLong();
            return this;
        }
    }

    public static final class NamedPurchase implements Handwritten.Fields<NamedPurchase> {
        public String userId;
        public int amount;
        public long ts;

        @Override
        public NamedPurchase blank() {
            return new NamedPurchase();
        }

        @Override
        public NamedPurchase copy() {
            NamedPurchase copy = blank();
            copy.userId = userId;
            copy.amount = amount;
            copy.ts = ts;
            return copy;
        }

        @Override
        public void write(DataOutputView out) throws IOException {
            StringValue.writeString(userId, out);
            out.writeInt(amount);
            out.writeLong(ts);
        }

        @Override
        public NamedPurchase read(DataInputView in) throws IOException {
            userId = StringValue.readString(in);
            amount = in.readInt();
            ts = in.readLong();
            return this;
        }
    }

    public static final class Sales implements Handwritten.Fields<Sales> {
        public int count;
        public long sum;
        public int max;

        @Override
        public Sales blank() {
            return new Sales();
        }

        @Override
        public Sales copy() {
            Sales copy = blank();
            copy.count = count;
            copy.sum = sum;
            copy.max = max;
            return copy;
        }

        @Override
        public void write(DataOutputView out) throws IOException {
            out.writeInt(count);
            out.writeLong(sum);
            out.writeInt(max);
        }

        @Override
        public Sales read(DataInputView in) throws IOException {
            count = in.readInt();
            sum = in.readLong();
            max = in.readInt();
            return this;
        }
    }

    public static class Account implements Handwritten.Fields<Account> {
        public int count;
        public long total;
        public long lastTs;

        @Override
        public Account blank() {
            return new Account();
        }

        @Override
        public Account copy() {
            Account copy = blank();
            copy.count = count;
            copy.total = total;
            copy.lastTs = lastTs;
            return copy;
        }

        @Override
        public void write(DataOutputView out) throws IOException {
            out.writeInt(count);
            out.writeLong(total);
            out.writeLong(lastTs);
        }

        @Override
        public Account read(DataInputView in) throws IOException {
            count = in.readInt();
            total = in.readLong();
            lastTs = in.readLong();
            return this;
        }
    }

    public static final class WideAccount extends Account {
        /** Never changed once set, so copies share it. */
        public byte[] payload;

        @Override
        public Account blank() {
            return new WideAccount();
        }

        @Override
        public Account copy() {
            WideAccount copy = (WideAccount) super.copy();
            copy.payload = payload;
            return copy;
        }

        @Override
        public void write(DataOutputView out) throws IOException {
            super.write(out);
            out.writeShort(payload.length);
            out.write(payload);
        }

        @Override
        public Account read(DataInputView in) throws IOException {
            super.read(in);
            payload = new byte[in.readUnsignedShort()];
            in.readFully(payload);
            return this;
        }
    }
}
