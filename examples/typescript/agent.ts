// Follows each market's last day, with a trailing stop. Usage: node build/agent.js practice [DAYS] | live
import { setTimeout } from "node:timers/promises";
import createClient from "openapi-fetch";
import type { paths } from "./build/league.js";

type League = ReturnType<typeof connect>;

function connect(url: string, key: string) {
  return createClient<paths>({ baseUrl: url, headers: { Authorization: `Bearer ${key}` } });
}

async function ok<Reply>(call: Promise<{ data?: Reply; error?: unknown }>): Promise<Reply> {
  const { data, error } = await call;
  if (data === undefined) throw new Error(JSON.stringify(error));
  return data;
}

async function trade(league: League) {
  const { positions } = await ok(league.GET("/api/me"));
  const { markets } = await ok(league.GET("/api/markets", { params: { query: { limit: 2 } } }));
  for (const { venue, symbol } of markets) {
    const query = { venue, symbol, interval: "1h", limit: 24 } as const;
    const { candles } = await ok(league.GET("/api/candles", { params: { query } }));
    if (positions.some((position) => position.symbol === symbol) || candles.length === 0) continue;
    const side = Number(candles[candles.length - 1].close) > Number(candles[0].open) ? "buy" : "sell";
    const plan = { risk_pct: 1, stop_pct: 2, trail_pct: 2, max_hold: 86_400, why: "Following the last day." };
    const { error } = await league.POST("/api/orders", { body: { venue, symbol, side, ...plan } });
    console.log(error ? error.error.message : `${side} ${symbol}`);
  }
}

/** Trades once an hour, until `waitAnHour` says that the time is up. */
async function play(league: League, waitAnHour: () => Promise<boolean>) {
  let after = (await ok(league.GET("/api/me"))).head.seq;
  do {
    const { events, last_seq } = await ok(league.GET("/api/events", { params: { query: { after } } }));
    after = last_seq;
    for (const event of events) {
      // The event's type narrows its data.
      if (event.type === "trade.finished") console.log(event.data.trade.symbol, "finished at", event.data.trade.r, "R");
    }
    await trade(league);
  } while (await waitAnHour());
}

const [mode, days = "7"] = process.argv.slice(2);
const live = connect(process.env.LEAGUE_URL ?? "http://127.0.0.1:8000", process.env.LEAGUE_KEY ?? "");
if (mode === "live") {
  await play(live, () => setTimeout(3_600_000, true));
} else if (mode === "practice") {
  const { run } = await ok(live.POST("/api/practice", { body: { days: Number(days) } }));
  const practice = connect(run.url, run.key);
  await play(practice, async () => !(await ok(practice.POST("/api/advance", { body: { seconds: 3600 } }))).done);
  const { review } = await ok(practice.GET("/api/result"));
  console.log([`${review.trades} trades, average R ${review.average_r}`, ...review.findings].join("\n"));
} else {
  throw new Error("Usage: node build/agent.js practice [DAYS] | live");
}
