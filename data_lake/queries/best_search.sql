-- One current search method's liked items found in the catalogue, the best on validation first.
SELECT dataset, method, count(*) AS seeds, avg(valid_value) AS valid_liked_found,
    avg(value) AS test_liked_found
FROM (
    FROM searches WHERE pool = 'catalogue' AND metric = 'liked_found' AND is_current
    QUALIFY round = max(round) OVER (PARTITION BY dataset, method)
)
GROUP BY ALL
ORDER BY dataset, valid_liked_found DESC, method
