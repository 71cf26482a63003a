-- Derived tables are now made by the code that fills them, and need no migrations.
DROP TABLE results;
DROP TABLE series;
DROP TABLE members;

-- What is true of the whole store, such as the version of the code that derived its tables.
CREATE TABLE facts (name VARCHAR NOT NULL, value VARCHAR NOT NULL);

ALTER TABLE published ADD COLUMN framework VARCHAR;
ALTER TABLE published ADD COLUMN precision VARCHAR;
ALTER TABLE published ADD COLUMN sequence_length BIGINT;
ALTER TABLE published ALTER COLUMN batch_size DROP NOT NULL;
ALTER TABLE published ALTER COLUMN samples_per_second DROP NOT NULL;

-- HH:MM:SS, which orders the prices of one day.
ALTER TABLE prices ADD COLUMN time VARCHAR;
