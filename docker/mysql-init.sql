-- Sample orders for dags/specs/ledger.yaml, in Shanghai time. The image has made the database and the account.
USE shop;

-- The image grants the account everything on its database.
REVOKE ALL PRIVILEGES, GRANT OPTION FROM 'dq_reader'@'%';
GRANT SELECT ON shop.* TO 'dq_reader'@'%';

CREATE TABLE orders (
    id BIGINT PRIMARY KEY,
    order_no VARCHAR(20) NOT NULL,
    status VARCHAR(16) NOT NULL,
    amount DECIMAL(10, 2) NOT NULL,
    email VARCHAR(80),
    created_at DATETIME NOT NULL,
    paid_at DATETIME,
    KEY (created_at)
);

-- In a database that the account cannot see: the orders of the last 40 days, the same whenever they are asked for.
CREATE DATABASE sample;
CREATE TABLE sample.digits (d INT PRIMARY KEY);
INSERT INTO sample.digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);

CREATE VIEW sample.orders AS
WITH days AS (
    SELECT DATE(UTC_TIMESTAMP() + INTERVAL 8 HOUR) - INTERVAL (10 * tens.d + ones.d) DAY AS day
    FROM sample.digits AS tens, sample.digits AS ones
    WHERE tens.d < 4
), numbers AS (
    SELECT 100 * hundreds.d + 10 * tens.d + ones.d AS n
    FROM sample.digits AS hundreds, sample.digits AS tens, sample.digits AS ones
), drawn AS (
    SELECT day, n, CRC32(CONCAT(day, '/', n)) AS dice, TIMESTAMP(day) + INTERVAL (n * 150) SECOND AS created_at
    FROM days, numbers
    WHERE n < 500 + CRC32(day) % 50
)
SELECT
    TO_DAYS(day) * 1000 + n AS id,
    CONCAT(DATE_FORMAT(day, '%Y%m%d'), '-', LPAD(n, 4, '0')) AS order_no,
    ELT(1 + dice % 5, 'created', 'paid', 'paid', 'shipped', 'refunded') AS status,
    dice % 9973 / 100 AS amount,
    IF(dice % 29 = 0, NULL, CONCAT('user', dice % 4999, '@example.com')) AS email,
    created_at,
    IF(dice % 5 = 0, NULL, created_at + INTERVAL 90 SECOND) AS paid_at
FROM drawn
WHERE created_at <= UTC_TIMESTAMP() + INTERVAL 8 HOUR;

INSERT INTO orders SELECT * FROM sample.orders;

-- Three days ago, some payment times were lost and some statuses misspelt.
SET @bad_day = DATE(UTC_TIMESTAMP() + INTERVAL 8 HOUR) - INTERVAL 3 DAY;
UPDATE orders SET status = 'paid', paid_at = NULL WHERE DATE(created_at) = @bad_day AND id % 50 = 0;
UPDATE orders SET status = 'payed' WHERE DATE(created_at) = @bad_day AND id % 100 = 1;

-- Or the scheduled runs would find no rows from tomorrow on.
CREATE EVENT sample.new_orders ON SCHEDULE EVERY 10 MINUTE DO
    INSERT INTO shop.orders SELECT * FROM sample.orders WHERE id NOT IN (SELECT id FROM shop.orders);
