-- One part or modality of a model, and the share of test Recall@20 that is lost without it on the same seeds.
SELECT dataset, model, part.variant, avg(part.value) AS recall_at_20,
    1 - avg(part.value) / nullif(avg(whole.value), 0) AS share_lost,
    avg(whole.value) AS whole_recall_at_20, string_agg(seed, ' ' ORDER BY seed) AS seed_list
FROM ablation AS part JOIN ablation AS whole USING (dataset, model, seed, metric, k)
WHERE whole.variant = 'whole' AND part.variant <> 'whole' AND metric = 'recall' AND k = 20
GROUP BY ALL
ORDER BY dataset, model, share_lost DESC, part.variant
