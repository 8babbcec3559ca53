import java.util.List;
import java.util.Map;
import org.openapitools.client.ApiClient;
import org.openapitools.client.ApiException;
import org.openapitools.client.api.*;
import org.openapitools.client.model.*;

class WithJava {
    public static void main(String[] args) throws ApiException {
        var server = new ApiClient().setBasePath(args[0]);
        var runs = new RunsApi(server);
        var tasks = List.of(Map.of("task", "ask", "name", "Pause"));
        new PipelinesApi(server).publishPipeline(Map.of("name", "order", "pipeline", tasks)).execute();

        var start = new Start().pipeline("order").key("A-17").labels(Map.of("shop", "north"));
        var run = runs.startRun(start.input(Map.of("sku", "lamp"))).wait("60s").execute();
        System.out.println(run.getStatus() + " " + run.getWaiting().get(0).getFor());

        var ended = runs.resumeRun(run.getId(), new Resume().data(Map.of("by", "kim"))).wait("60s").execute();
        var by = ended.getTasks().get("ask").getOutput().get("by");
        System.out.println(ended.getStatus() + " " + ended.getInput().get("sku") + " " + by);
        System.out.println(runs.getHistory(run.getId()).execute().getItems().get(0).getType());

        var page = runs.listRuns().status(List.of(RunStatus.SUCCESS, RunStatus.FAILURE)).label(List.of("shop:north")).execute();
        var listed = page.getItems().get(0);
        System.out.println(listed.getKey() + " " + listed.getLabels().get("shop"));

        var spec = new ScheduleSpec().pipeline("order").cron("0 0 1 1 *").tenants(List.of("a", "b"));
        var schedule = new SchedulesApi(server).putSchedule("yearly", spec).execute();
        System.out.println(schedule.getName() + " " + String.join(",", (List<String>) schedule.getTenants()));

        runs.deleteRun(run.getId()).execute();
        try {
            runs.getRun(run.getId()).execute();
        } catch (ApiException refusal) {
            System.out.println(refusal.getCode());
        }
    }
}
