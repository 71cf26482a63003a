-- Derived tables are now made by the code that fills them, and need no migrations.
DROP TABLE results;
DROP TABLE series;
DROP TABLE members;

-- What is true of the whole store, such as the version of the code that derived its tables.
CREATE TABLE facts (name VARCHAR NOT NULL, value VARCHAR NOT NULL);
