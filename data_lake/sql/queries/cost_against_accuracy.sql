-- One model's training seconds and test Recall@20 in its clean runs; is_beaten if another is both more accurate and faster.
WITH models AS (
    SELECT runs.dataset, runs.model, avg(seconds) AS seconds, avg(value) AS recall_at_20,
        string_agg(runs.seed, ' ' ORDER BY runs.seed) AS seed_list
    FROM runs JOIN metrics USING (run_id)
    WHERE split = 'test' AND metric = 'recall' AND k = 20
    GROUP BY ALL
)
SELECT * EXCLUDE (seed_list), EXISTS (
    FROM models AS other
    WHERE other.dataset = models.dataset AND other.seconds < models.seconds
        AND other.recall_at_20 > models.recall_at_20
) AS is_beaten, seed_list
FROM models
ORDER BY dataset, seconds, model
