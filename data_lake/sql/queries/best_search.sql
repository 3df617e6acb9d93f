-- One current search method's liked items found in the catalogue, the best on validation first.
WITH last_rounds AS (
    FROM searches WHERE pool = 'catalogue' AND metric = 'liked_found' AND is_current
    QUALIFY round = max(round) OVER (PARTITION BY dataset, method)
), trials AS (
    SELECT *, list_sort(list(method) OVER (PARTITION BY dataset, seed)) AS tried FROM last_rounds
), methods AS (
    SELECT dataset, tried, method, count(*) AS seeds, avg(valid_value) AS valid_liked_found,
        avg(value) AS test_liked_found, string_agg(seed, ' ' ORDER BY seed) AS seed_list
    FROM trials
    GROUP BY ALL
)
-- Only seeds that tried the same methods are averaged: those that tried the most.
SELECT dataset, method, seeds, valid_liked_found, test_liked_found, seed_list
FROM methods
QUALIFY rank() OVER (PARTITION BY dataset ORDER BY len(tried) DESC, seed_list) = 1
ORDER BY dataset, valid_liked_found DESC, method
