-- One hyperparameter's best value by validation Recall@20, and the spread of that metric over its values.
WITH trials AS (
    SELECT dataset, model, parameter, setting, seed, valid_value,
        list_sort(list(setting) OVER (PARTITION BY dataset, model, parameter, seed)) AS tried
    FROM sensitivity WHERE metric = 'recall' AND k = 20
), points AS (
    SELECT dataset, model, parameter, tried, setting, avg(valid_value) AS recall,
        string_agg(seed, ' ' ORDER BY seed) AS seed_list
    FROM trials
    GROUP BY ALL
), alike AS (
    -- Only seeds that tried the same values are averaged: those that tried the most.
    FROM points
    QUALIFY rank() OVER (PARTITION BY dataset, model, parameter ORDER BY len(tried) DESC, seed_list) = 1
)
SELECT dataset, model, parameter, first(setting ORDER BY recall DESC, setting) AS setting,
    max(recall) AS valid_recall_at_20, max(recall) - min(recall) AS spread, seed_list
FROM alike
GROUP BY dataset, model, parameter, seed_list
ORDER BY dataset, model, spread DESC, parameter
