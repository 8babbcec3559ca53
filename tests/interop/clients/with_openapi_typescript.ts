import createClient from "openapi-fetch";
import type { paths } from "./schema";

async function main() {
  const weir = createClient<paths>({ baseUrl: process.argv[2] });
  const query = { wait: "60s" };
  await weir.POST("/pipelines", { body: { name: "order", pipeline: [{ task: "ask", name: "Pause" }] } });

  const start = { pipeline: "order", key: "A-17", labels: { shop: "north" }, input: { sku: "lamp" } };
  const run = (await weir.POST("/runs", { params: { query }, body: start })).data!;
  console.log(run.status, run.waiting[0].for);

  const path = { id: run.id };
  const resume = { params: { path, query }, body: { data: { by: "kim" } } };
  const ended = (await weir.POST("/runs/{id}/resume", resume)).data!;
  console.log(ended.status, ended.input.sku, ended.tasks.ask.output?.by);

  const history = (await weir.GET("/runs/{id}/history", { params: { path } })).data!;
  console.log(typeof history === "string" ? history : history.items[0].type);

  const filter = { status: ["success" as const, "failure" as const], label: ["shop:north"] };
  const [listed] = (await weir.GET("/runs", { params: { query: filter } })).data!.items;
  console.log(listed.key, listed.labels.shop);

  const body = { pipeline: "order", cron: "0 0 1 1 *", tenants: ["a", "b"] };
  const schedule = (await weir.PUT("/schedules/{name}", { params: { path: { name: "yearly" } }, body })).data!;
  console.log(schedule.name, String(schedule.tenants));

  await weir.DELETE("/runs/{id}", { params: { path } });
  console.log((await weir.GET("/runs/{id}", { params: { path } })).error?.status);
}

main();
