-- One parameter's best setting by validation Recall@20, and how far apart its settings are.
WITH points AS (
    SELECT dataset, model, parameter, setting, avg(valid_value) AS recall
    FROM sensitivity WHERE metric = 'recall' AND k = 20
    GROUP BY ALL
)
SELECT dataset, model, parameter, arg_max(setting, recall) AS setting,
    max(recall) AS valid_recall_at_20, max(recall) - min(recall) AS spread
FROM points
GROUP BY ALL
ORDER BY dataset, model, spread DESC, parameter
