// The baseline's tables, written in bulk: a fixed number of statements for each batch.

import type { FinalDatabase } from "@subsquid/util-internal-processor-tools";
import pg from "pg";

import type { Logged } from "./events.js";

const SCHEMA = `
  CREATE TABLE progress (height INT, hash TEXT);
  INSERT INTO progress VALUES (-1, '0x');
  CREATE TABLE events (sequence BIGINT PRIMARY KEY, block INT, kind TEXT, data BYTEA);
  CREATE TABLE tools (
    id BYTEA PRIMARY KEY, owner BYTEA, price NUMERIC, name TEXT, definition TEXT,
    last_seen_at BIGINT, volume NUMERIC DEFAULT 0
  );
  CREATE TABLE payments (sequence BIGINT PRIMARY KEY, tool BYTEA, payer BYTEA, amount NUMERIC);
  CREATE INDEX ON payments (tool, sequence);
  CREATE INDEX ON payments (payer, sequence);`;

/** An empty database, in which a batch and the cursor commit together. */
export function database(connectionString: string): FinalDatabase<pg.Client> {
  const client = new pg.Client({ connectionString });
  return {
    async connect() {
      await client.connect();
      await client.query(SCHEMA);
      return { height: -1, hash: "0x" };
    },
    async transact({ nextHead }, write) {
      await client.query("BEGIN");
      await write(client);
      const { height, hash } = nextHead;
      await client.query("UPDATE progress SET height = $1, hash = $2", [height, hash]);
      await client.query("COMMIT");
    },
  };
}

export async function save(client: pg.Client, log: Logged[]): Promise<void> {
  const events = [];
  const tools = [];
  const payments = [];
  const seen = new Map<string, unknown[]>();
  for (const { sequence, block, timestamp, data, body } of log) {
    events.push([sequence, block, body.kind, data]);
    if (body.kind === "registered") {
      tools.push([body.tool, body.owner, body.price, body.name, body.json, timestamp]);
    } else if (body.kind === "heartbeat") {
      seen.set(body.tool.toString("hex"), [body.tool, timestamp]);
    } else if (body.kind === "paid") {
      payments.push([sequence, body.tool, body.payer, body.amount]);
    }
  }

  const run = async (statement: string, rows: unknown[][]) => {
    const columns = rows[0]?.map((_, column) => rows.map((row) => row[column]));
    if (columns) await client.query(statement, columns);
  };
  await run(
    "INSERT INTO events SELECT * FROM unnest($1::BIGINT[], $2::INT[], $3::TEXT[], $4::BYTEA[])",
    events,
  );
  await run(
    `INSERT INTO tools SELECT * FROM
       unnest($1::BYTEA[], $2::BYTEA[], $3::NUMERIC[], $4::TEXT[], $5::TEXT[], $6::BIGINT[])`,
    tools,
  );
  await run(
    `UPDATE tools SET last_seen_at = seen.at
     FROM unnest($1::BYTEA[], $2::BIGINT[]) AS seen (tool, at) WHERE id = seen.tool`,
    [...seen.values()],
  );
  await run(
    `WITH paid AS (
       INSERT INTO payments
       SELECT * FROM unnest($1::BIGINT[], $2::BYTEA[], $3::BYTEA[], $4::NUMERIC[])
       RETURNING tool, amount
     )
     UPDATE tools SET volume = volume + total
     FROM (SELECT tool, sum(amount) AS total FROM paid GROUP BY tool) AS sums WHERE id = tool`,
    payments,
  );
}
