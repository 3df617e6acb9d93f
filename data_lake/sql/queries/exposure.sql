-- One item's share of the places in the served for_you lists, against its share of recent sales.
SELECT dataset, item_id, title, price, is_available,
    coalesce(listed.lists, 0) AS lists, mean_rank,
    coalesce(listed.lists, 0) / sum(listed.lists) OVER (PARTITION BY dataset) AS share_of_lists,
    coalesce(sold.sales, 0) AS sales,
    coalesce(sold.sales, 0) / sum(sold.sales) OVER (PARTITION BY dataset) AS share_of_sales,
    coalesce(later.bought, 0) AS later_sales, coalesce(later.hits, 0) AS later_sales_listed
FROM availability
LEFT JOIN (
    SELECT dataset, item_id, count(*) AS lists, avg(rank) AS mean_rank
    FROM recommendations GROUP BY ALL
) AS listed USING (dataset, item_id)
LEFT JOIN bestsellers AS sold USING (dataset, item_id)
LEFT JOIN (
    SELECT dataset, item_id, count(*) AS bought, count(rank) AS hits
    FROM later_sales WHERE kind = 'for_you' GROUP BY ALL
) AS later USING (dataset, item_id)
ORDER BY dataset, lists DESC, item_id
