pmud_module()
