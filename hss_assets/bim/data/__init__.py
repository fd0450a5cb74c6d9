"""One model as data: the tables of its objects and rooms, and how their quantities are measured."""
