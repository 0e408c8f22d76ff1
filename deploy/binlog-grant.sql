-- Lets cartd follow the binlog, so that SQL typed by hand shows in reads.
GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO 'cartd'@'%';
