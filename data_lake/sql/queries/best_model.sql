-- One dataset's best model on validation, among its clean runs, with its test Recall@20 over seeds.
SELECT dataset, model, count(*) AS seeds, avg(best_valid_score) AS valid_score,
    avg(value) AS test_recall_at_20, string_agg(seed, ' ' ORDER BY seed) AS seed_list
FROM runs LEFT JOIN (
    SELECT run_id, value FROM metrics WHERE split = 'test' AND metric = 'recall' AND k = 20
) USING (run_id)
WHERE purpose = 'clean'
GROUP BY dataset, model
QUALIFY row_number() OVER (PARTITION BY dataset ORDER BY avg(best_valid_score) DESC, model) = 1
ORDER BY dataset
