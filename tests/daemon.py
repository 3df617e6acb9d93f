"""What Dagster's daemon does for one dataset, a tick at a time."""

import dagster as dg

from winnowrec.pipelines.orchestration.assembly import build_defs


class Daemon:
    """Evaluates the shop's trigger, runs what it asks for, and then the failure sensor."""

    def __init__(self, folder, instance):
        self.defs, self.instance, self.cursor = build_defs(folder), instance, None
        self.repository = self.defs.get_repository_def()

    def requests(self):
        options = {"instance": self.instance, "repository_def": self.repository}
        if self.repository.has_schedule_def("retrain_shop_on_schedule"):
            context = dg.build_schedule_context(**options)
            return (
                self.repository.get_schedule_def("retrain_shop_on_schedule")
                .evaluate_tick(context)
                .run_requests
            )
        context = dg.build_sensor_context(cursor=self.cursor, **options)
        tick = self.repository.get_sensor_def("retrain_shop_on_change").evaluate_tick(context)
        self.cursor = tick.cursor
        return tick.run_requests

    def tick(self):
        [request] = self.requests()
        job = self.defs.resolve_job_def("retrain")
        result = job.execute_in_process(
            partition_key=request.partition_key, instance=self.instance, raise_on_error=False
        )
        if not result.success:
            event, run = result.get_run_failure_event(), result.dagster_run
            context = dg.build_run_status_sensor_context("failed", event, self.instance, run)
            self.repository.get_sensor_def("retraining_failed")(context.for_run_failure())
        return result
