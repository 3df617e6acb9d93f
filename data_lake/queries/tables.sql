-- Every name in the catalog. Bulky ones are replaced by views of this shape on the lake's Parquet.

CREATE TABLE datasets (
    dataset VARCHAR, users BIGINT, items BIGINT, interactions BIGINT, split_method VARCHAR,
    core INTEGER, like_threshold DOUBLE
);
COMMENT ON TABLE datasets IS 'One dataset as it is now. Items without interactions are not counted.';

CREATE TABLE interactions (
    dataset VARCHAR, user_id VARCHAR, item_id VARCHAR, rating DOUBLE, timestamp TIMESTAMP,
    split VARCHAR, is_positive BOOLEAN
);
COMMENT ON TABLE interactions IS 'One user''s latest interaction with one item, after the k-core.';

CREATE TABLE items (
    dataset VARCHAR, item_id VARCHAR, title VARCHAR, description VARCHAR, brand VARCHAR,
    categories VARCHAR[], has_interactions BOOLEAN
);
COMMENT ON TABLE items IS 'One item of a dataset''s catalogue.';

CREATE TABLE features (dataset VARCHAR, modality VARCHAR, item_id VARCHAR, vector FLOAT[]);
COMMENT ON TABLE features IS 'One item''s vector in one modality; no row where it lacks that content.';

CREATE TABLE item_neighbours (
    dataset VARCHAR, modality VARCHAR, item_id VARCHAR, rank INTEGER, neighbour_id VARCHAR,
    similarity FLOAT
);
COMMENT ON TABLE item_neighbours IS 'One of an item''s nearest other items by cosine, in one modality.';

CREATE TABLE denoised_features (run_id VARCHAR, modality VARCHAR, item_id VARCHAR, vector FLOAT[]);
COMMENT ON TABLE denoised_features IS 'One item''s vector in one modality after a run''s modal denoiser.';

CREATE TABLE runs (
    run_id VARCHAR, dataset VARCHAR, dataset_version VARCHAR, model VARCHAR, seed BIGINT,
    purpose VARCHAR, config JSON, overrides JSON, device VARCHAR, threads INTEGER,
    best_epoch INTEGER, finished_at TIMESTAMP
);
COMMENT ON TABLE runs IS 'One evaluated training. Its purpose is clean, override or superseded.';

CREATE TABLE epochs (
    run_id VARCHAR, epoch INTEGER, loss DOUBLE, train_seconds DOUBLE, eval_seconds DOUBLE,
    valid_score DOUBLE
);
COMMENT ON TABLE epochs IS 'One epoch of one run. valid_score is Recall@20, or NDCG@20 under 40 items.';

CREATE TABLE metrics (
    run_id VARCHAR, dataset VARCHAR, model VARCHAR, seed BIGINT, split VARCHAR, metric VARCHAR,
    k INTEGER, value DOUBLE
);
COMMENT ON TABLE metrics IS 'One figure of a clean run on the current data with the dataset''s own settings.';

CREATE TABLE trial_metrics AS FROM metrics;
COMMENT ON TABLE trial_metrics IS 'One figure of any other run: other settings, or older data.';

CREATE TABLE rankings (run_id VARCHAR, user_id VARCHAR, rank INTEGER, item_id VARCHAR, score FLOAT);
COMMENT ON TABLE rankings IS 'One place in a list that a run''s test metrics were computed from.';
