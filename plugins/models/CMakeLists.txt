ablate_add_plugin(models airbench airbench.c)
