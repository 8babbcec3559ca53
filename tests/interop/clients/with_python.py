import sys

import openapi_client as api  # type: ignore[import-not-found]  # The test generates it.

server = api.ApiClient(api.Configuration(host=sys.argv[1]))
runs = api.RunsApi(server)
api.PipelinesApi(server).publish_pipeline({"name": "order", "pipeline": [{"task": "ask", "name": "Pause"}]})

start = api.Start(pipeline="order", key="A-17", labels={"shop": "north"}, input={"sku": "lamp"})
run = runs.start_run(start, wait="60s")
print(run.status.value, run.waiting[0].var_for.value)

ended = runs.resume_run(run.id, api.Resume(data={"by": "kim"}), wait="60s")
print(ended.status.value, ended.input["sku"], (ended.tasks["ask"].output or {})["by"])
print(runs.get_history(run.id).items[0].type.value)

[listed] = runs.list_runs(status=[api.RunStatus.SUCCESS], label=["shop:north"]).items
print(listed.key, listed.labels["shop"])

spec = api.ScheduleSpec(pipeline="order", cron="0 0 1 1 *", tenants=["a", "b"])
schedule = api.SchedulesApi(server).put_schedule("yearly", spec)
print(schedule.name, ",".join(schedule.tenants or []))

# The built-ins have fields with defaults of every type.
assert api.ComponentsApi(server).list_components().items

runs.delete_run(run.id)
try:
    runs.get_run(run.id)
except api.ApiException as refusal:
    print(refusal.status)
