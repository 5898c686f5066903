{# Until the transaction ends. #}
{% set resource = resource if resource is defined else contract.tables.core %}
DECLARE @granted INT;
EXEC @granted = sp_getapplock @Resource = '{{ resource }}', @LockMode = 'Exclusive',
    @LockOwner = 'Transaction', @LockTimeout = -1;
IF @granted < 0 THROW 51000, 'The lock on {{ resource }} was not granted.', 1;
