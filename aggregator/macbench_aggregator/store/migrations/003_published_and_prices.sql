-- A published figure names its framework and precision, and may be a whole run's time.
ALTER TABLE published ADD COLUMN framework VARCHAR;
ALTER TABLE published ADD COLUMN precision VARCHAR;
ALTER TABLE published ADD COLUMN sequence_length BIGINT;
ALTER TABLE published ALTER COLUMN samples_per_second DROP NOT NULL;

-- Prices of one day are told apart by their time.
ALTER TABLE prices ADD COLUMN observed_at TIMESTAMP;
