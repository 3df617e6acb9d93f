-- One model's test Recall@20 under one kind and share of noise, and the share of it that was lost on the same seeds.
SELECT dataset, model, noisy.noise, noisy.ratio, avg(noisy.value) AS recall_at_20,
    1 - avg(noisy.value) / nullif(avg(clean.value), 0) AS share_lost,
    avg(clean.value) AS clean_recall_at_20, string_agg(seed, ' ' ORDER BY seed) AS seed_list
FROM robustness AS noisy JOIN robustness AS clean USING (dataset, model, seed, metric, k)
WHERE clean.noise = 'none' AND noisy.noise <> 'none' AND metric = 'recall' AND k = 20
GROUP BY ALL
ORDER BY dataset, model, noisy.noise, noisy.ratio
