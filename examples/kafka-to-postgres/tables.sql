-- orders has no unique index, so that an order written twice would show.
CREATE TABLE orders (id bigint NOT NULL, shop_id text NOT NULL, placed_at timestamptz NOT NULL, cents int NOT NULL);
CREATE TABLE shop_totals (shop_id text PRIMARY KEY, orders bigint NOT NULL, cents bigint NOT NULL);
