"""What the orders tutorial starts from, and the reporting table that it should leave."""

ORDERS_CSV = """\
order_id,customer_id,purchase_date,amount
ORDER1,CUST1,1/1/2021,100
ORDER2,CUST2,2/2/2022,200
ORDER3,CUST3,3/3/2023,300
"""

TABLES_SQL = """
CREATE TABLE customers_table (customer_id CHAR(10), customer_name VARCHAR(100), type VARCHAR(10));
INSERT INTO customers_table
VALUES ('CUST1', 'NAME1', 'TYPE1'), ('CUST2', 'NAME2', 'TYPE1'), ('CUST3', 'NAME3', 'TYPE2');
CREATE TABLE reporting_table (customer_id CHAR(30), customer_name VARCHAR(100), order_id CHAR(10),
    purchase_date DATE, amount FLOAT, type CHAR(10));
INSERT INTO reporting_table VALUES
    ('INCORRECT_CUSTOMER_ID', 'INCORRECT_CUSTOMER_NAME', 'ORDER2', '2022-02-02', 200, 'TYPE1'),
    ('CUST3', 'NAME3', 'ORDER3', '2023-03-03', 300, 'TYPE2'),
    ('CUST4', 'NAME4', 'ORDER4', '2022-04-04', 400, 'TYPE2')
"""

REPORT = [
    ("CUST2", "NAME2", "ORDER2", "2022-02-02", "200.0", "TYPE1"),
    ("CUST3", "NAME3", "ORDER3", "2023-03-03", "300.0", "TYPE2"),
    ("CUST4", "NAME4", "ORDER4", "2022-04-04", "400.0", "TYPE2"),
]
