-- One part or modality of a model, and the share of test Recall@20 that goes with it.
SELECT dataset, model, part.variant, avg(part.value) AS recall_at_20,
    1 - avg(part.value) / nullif(avg(whole.value), 0) AS share_lost
FROM ablation AS part JOIN ablation AS whole USING (dataset, model, seed, metric, k)
WHERE whole.variant = 'whole' AND part.variant <> 'whole' AND metric = 'recall' AND k = 20
GROUP BY ALL
ORDER BY dataset, model, share_lost DESC, variant
