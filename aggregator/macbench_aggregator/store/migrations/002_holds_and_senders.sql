-- Derived tables are now made by the code that fills them, and need no migrations.
DROP TABLE results;
DROP TABLE series;
DROP TABLE members;

-- What is true of the whole store, such as the version of the code that derived its tables.
CREATE TABLE facts (name VARCHAR NOT NULL, value VARCHAR NOT NULL);

-- Single results that were held on arrival, by their report's id and their place in it.
CREATE TABLE holds (id VARCHAR NOT NULL, place BIGINT NOT NULL, reason VARCHAR NOT NULL);

CREATE VIEW held_results AS
FROM holds WHERE id NOT IN (SELECT subject FROM decisions WHERE action = 'approve');

-- A key that first came from the same address as an earlier one shares that one's vote. Both
-- columns are digests of keys. A key that is not here is a sender by itself.
CREATE TABLE senders (machine BIGINT NOT NULL, sender BIGINT NOT NULL);
