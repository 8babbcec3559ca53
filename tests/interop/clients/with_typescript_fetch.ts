import { Configuration, PipelinesApi, ResponseError, RunsApi, SchedulesApi } from "./typescript-fetch";

async function main() {
  const server = new Configuration({ basePath: process.argv[2] });
  const [runs, wait] = [new RunsApi(server), "60s"];
  const definition = { name: "order", pipeline: [{ task: "ask", name: "Pause" }] };
  await new PipelinesApi(server).publishPipeline({ requestBody: definition });

  const start = { pipeline: "order", key: "A-17", labels: { shop: "north" }, input: { sku: "lamp" } };
  const { id, status, waiting } = await runs.startRun({ start, wait });
  console.log(status, waiting[0]._for);

  const ended = await runs.resumeRun({ id, resume: { data: { by: "kim" } }, wait });
  console.log(ended.status, ended.input.sku, ended.tasks.ask.output?.by);
  console.log((await runs.getHistory({ id }))?.items[0].type);

  const [listed] = (await runs.listRuns({ status: ["success"], label: ["shop:north"] })).items;
  console.log(listed.key, listed.labels.shop);

  const scheduleSpec = { pipeline: "order", cron: "0 0 1 1 *", tenants: ["a", "b"] };
  const schedule = await new SchedulesApi(server).putSchedule({ name: "yearly", scheduleSpec });
  console.log(schedule.name, String(schedule.tenants));

  await runs.deleteRun({ id });
  await runs.getRun({ id }).catch((error: ResponseError) => console.log(error.response.status));
}

main();
