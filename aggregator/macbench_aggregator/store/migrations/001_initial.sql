-- What was sent and decided. Nothing else can bring these back.

CREATE TABLE reports (
    id VARCHAR PRIMARY KEY,
    number BIGINT NOT NULL,
    public_key VARCHAR NOT NULL,
    machine BIGINT NOT NULL,
    received_at TIMESTAMP NOT NULL,
    -- Why it was held out of the ranking on arrival, and whether only for being from a new key.
    hold VARCHAR,
    waiting BOOLEAN NOT NULL,
    -- The signed envelope, as one Zstandard frame.
    envelope BLOB NOT NULL USING COMPRESSION uncompressed
);

CREATE TABLE decisions (
    number BIGINT NOT NULL,
    decided_at TIMESTAMP NOT NULL,
    action VARCHAR NOT NULL,
    -- A report's id, or for ban and unban a public key.
    subject VARCHAR NOT NULL,
    reason VARCHAR
);

CREATE TABLE groups (name VARCHAR NOT NULL, public_key VARCHAR NOT NULL);

CREATE TABLE published (
    workload VARCHAR NOT NULL,
    chip VARCHAR NOT NULL,
    gpu_cores BIGINT,
    memory_gb DOUBLE,
    device VARCHAR NOT NULL,
    batch_size BIGINT NOT NULL,
    samples_per_second DOUBLE NOT NULL,
    published_value DOUBLE,
    published_unit VARCHAR,
    tensorflow VARCHAR,
    year BIGINT,
    source VARCHAR NOT NULL,
    url VARCHAR,
    note VARCHAR
);

CREATE TABLE prices (
    hardware VARCHAR NOT NULL,
    price DOUBLE NOT NULL,
    currency VARCHAR NOT NULL,
    date DATE NOT NULL,
    source VARCHAR NOT NULL
);

CREATE VIEW latest_decisions AS
SELECT subject, arg_max(action, number) AS action
FROM decisions
GROUP BY subject, action = 'approve', action = 'withdraw';

CREATE VIEW report_states AS
SELECT id, number, public_key, machine, received_at, hold, waiting,
    CASE
        WHEN public_key IN (SELECT subject FROM latest_decisions WHERE action = 'ban') THEN 'banned'
        WHEN id IN (SELECT subject FROM latest_decisions WHERE action = 'hide') THEN 'hidden'
        WHEN hold IS NULL THEN 'accepted'
        WHEN id IN (SELECT subject FROM latest_decisions WHERE action = 'approve') THEN 'accepted'
        ELSE 'held'
    END AS state
FROM reports;

-- Derived from the above, by `rebuild` as on arrival.

-- One row for each set of results that may share a median.
CREATE TABLE series (
    series BIGINT NOT NULL,
    workload VARCHAR NOT NULL,
    device VARCHAR NOT NULL,
    backend VARCHAR NOT NULL,
    profile VARCHAR NOT NULL,
    batch_size BIGINT,
    framework VARCHAR NOT NULL,
    hardware VARCHAR NOT NULL,
    chip VARCHAR NOT NULL,
    cores BIGINT,
    form VARCHAR
);

CREATE TABLE results (
    report BIGINT NOT NULL,
    machine BIGINT NOT NULL,
    -- Whether its report is accepted.
    visible BOOLEAN NOT NULL,
    series BIGINT NOT NULL,
    workload VARCHAR NOT NULL,
    memory_gb BIGINT,
    -- ok, the kind of failure, or not_counted with the reason in `excluded`.
    status VARCHAR NOT NULL,
    excluded VARCHAR,
    speed DOUBLE,
    watts DOUBLE,
    gpu_speedup DOUBLE,
    -- One bit for each precision, so that a group's can be joined cheaply.
    precisions BIGINT NOT NULL,
    -- A digest of the raw timings, to notice copies.
    timings BIGINT,
    -- Each trial's speed, for members of a group.
    trials DOUBLE[]
);

CREATE TABLE members (
    report BIGINT NOT NULL,
    group_name VARCHAR NOT NULL,
    label VARCHAR,
    started_at TIMESTAMP NOT NULL,
    software VARCHAR NOT NULL
);
